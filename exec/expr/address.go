package expr

import (
	"encoding/binary"
	"errors"
	"math"
	"net/netip"

	"braid/column/address"
)

var (
	errPrefixLength = errors.New("the address has no prefix of that length; give one for each family, as in (ip, 24, 48)")
	errIPv4Number   = errors.New("an IPv4 address is a number from 0 to 4294967295")
	errAddressBytes = errors.New("an address has 4 or 16 bytes")

	carrierNAT = netip.MustParsePrefix("100.64.0.0/10")
)

// withAddress reads the first argument. The result is NULL where that is no address.
//
//go:noinline
func withAddress(apply func(n *node, addr netip.Addr, row int) error) builder {
	return rowwise(func(n *node) rowFunc {
		return func(row int) error {
			addr, ok := address.Parse(n.args[0].bytes(row))
			if !ok {
				n.vec.AppendNull()
				return nil
			}
			return apply(n, addr, row)
		}
	})
}

// withNetwork reads the last argument, again only when it differs from the row before.
func withNetwork(apply func(n *node, network netip.Prefix, row int)) builder {
	return rowwise(func(n *node) rowFunc {
		var source []byte
		var network netip.Prefix
		var err error
		absent := true
		return func(row int) error {
			if next := n.args[len(n.args)-1].bytes(row); string(next) != string(source) {
				source, absent = append(source[:0], next...), address.IsAbsent(next)
				network, err = address.ParseNetwork(next)
			}
			switch {
			case absent:
				n.vec.AppendNull()
			case err != nil:
				return err
			default:
				apply(n, network, row)
			}
			return nil
		}
	})
}

func ipInNetwork(n *node, network netip.Prefix, row int) {
	if addr, ok := address.Parse(n.args[0].bytes(row)); ok {
		n.vec.AppendBool(network.Contains(addr))
	} else {
		n.vec.AppendNull()
	}
}

func networkNormalize(n *node, network netip.Prefix, _ int) {
	n.vec.Data = network.AppendTo(n.vec.Data)
	n.vec.EndValue()
}

func isIP(n *node) rowFunc {
	return func(row int) error {
		_, ok := address.Parse(n.args[0].bytes(row))
		n.vec.AppendBool(ok)
		return nil
	}
}

func isBareAddress(ofFamily func(netip.Addr) bool) builder {
	return rowwise(func(n *node) rowFunc {
		return func(row int) error {
			addr, ok := address.ParseBare(n.args[0].bytes(row))
			n.vec.AppendBool(ok && ofFamily(addr))
			return nil
		}
	})
}

func ipFamily(n *node, addr netip.Addr, _ int) error {
	n.vec.AppendWord(4 + 2*boolWord(addr.Is6()))
	return nil
}

func ipIsPrivate(n *node, addr netip.Addr, _ int) error {
	n.vec.AppendBool(addr.IsPrivate() || addr.IsLoopback() || addr.IsLinkLocalUnicast() || carrierNAT.Contains(addr))
	return nil
}

func appendAddress(n *node, addr netip.Addr, _ int) error {
	n.vec.Data = addr.AppendTo(n.vec.Data)
	n.vec.EndValue()
	return nil
}

// prefixOf cuts an address to the length that the call gives for its family.
func prefixOf(n *node, addr netip.Addr, row int) (netip.Prefix, error) {
	bits := n.args[1].word(row)
	if forIPv6 := n.optional(2); forIPv6 != nil && addr.Is6() {
		bits = forIPv6.word(row)
	}
	if bits < 0 || bits > int64(addr.BitLen()) {
		return netip.Prefix{}, errPrefixLength
	}
	return addr.Prefix(int(bits))
}

func ipTrunc(n *node, addr netip.Addr, row int) error {
	network, err := prefixOf(n, addr, row)
	if err != nil {
		return err
	}
	return appendAddress(n, network.Addr(), row)
}

func ipNetwork(n *node, addr netip.Addr, row int) error {
	network, err := prefixOf(n, addr, row)
	if err == nil {
		networkNormalize(n, network, row)
	}
	return err
}

func ipv4ToNumber(n *node, addr netip.Addr, _ int) error {
	if addr.Is6() {
		n.vec.AppendNull()
		return nil
	}
	octets := addr.As4()
	n.vec.AppendWord(int64(binary.BigEndian.Uint32(octets[:])))
	return nil
}

func ipv4FromNumber(n *node) rowFunc {
	return func(row int) error {
		number := n.args[0].word(row)
		if number < 0 || number > math.MaxUint32 {
			return errIPv4Number
		}
		var octets [4]byte
		binary.BigEndian.PutUint32(octets[:], uint32(number))
		return appendAddress(n, netip.AddrFrom4(octets), row)
	}
}

func ipToBytes(n *node, addr netip.Addr, _ int) error {
	octets := addr.As16()
	n.vec.AppendBytes(octets[:])
	return nil
}

func ipFromBytes(unmap bool) builder {
	return rowwise(func(n *node) rowFunc {
		return func(row int) error {
			addr, ok := netip.AddrFromSlice(n.args[0].bytes(row))
			if !ok {
				return errAddressBytes
			} else if unmap {
				addr = addr.Unmap()
			}
			return appendAddress(n, addr, row)
		}
	})
}
