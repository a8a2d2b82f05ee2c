package kafka

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A proxy stands before a broker, and can lose the reply to a request that it passed on.
type proxy struct {
	addr string
	trap atomic.Pointer[trap]
	dead atomic.Bool // it hangs up on everyone
}

type trap struct {
	key  kmsg.Key
	then func()
}

// loseReply cuts the line in place of the next reply to a kind of request, just after then.
func (p *proxy) loseReply(key kmsg.Key, then func()) { p.trap.Store(&trap{key, then}) }

func (f *fixture) proxy() *proxy {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	f.Cleanup(func() { l.Close() })
	p := &proxy{addr: l.Addr().String()}
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go p.serve(client, f.broker.Addr)
		}
	}()
	return p
}

func (p *proxy) serve(client net.Conn, addr string) {
	defer client.Close()
	broker, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	var keys sync.Map // by correlation id
	go func() {
		defer broker.Close()
		defer client.Close()
		for request := readFrame(client); request != nil && !p.dead.Load(); request = readFrame(client) {
			keys.Store(string(request[8:12]), kmsg.Key(binary.BigEndian.Uint16(request[4:])))
			_, _ = broker.Write(request)
		}
	}()
	for reply := readFrame(broker); reply != nil; reply = readFrame(broker) {
		key, _ := keys.Load(string(reply[4:8]))
		if t := p.trap.Load(); t != nil && key == t.key && p.trap.CompareAndSwap(t, nil) {
			t.then()
			return
		}
		_, _ = client.Write(bytes.ReplaceAll(reply, advertised(addr), advertised(p.addr)))
	}
}

// advertised spells an address as a broker's replies do.
func advertised(addr string) []byte {
	at := netip.MustParseAddrPort(addr)
	return binary.BigEndian.AppendUint32([]byte(at.Addr().String()), uint32(at.Port()))
}

func readFrame(r io.Reader) []byte {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil
	}
	size := binary.BigEndian.Uint32(frame)
	if size > 16<<20 {
		return nil
	}
	frame = append(frame, make([]byte, size)...)
	if _, err := io.ReadFull(r, frame[4:]); err != nil {
		return nil
	}
	return frame
}
