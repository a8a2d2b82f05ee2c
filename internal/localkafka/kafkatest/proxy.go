package kafkatest

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"braid/internal/localkafka"
	"braid/internal/localproxy"
)

// Proxy stands before a broker of one node, and puts its own address in place of the one
// that the broker advertises. So its faults meet all the connections of a client that is
// given Addr, and none of any other client.
type Proxy struct {
	*localproxy.Proxy
	trap atomic.Pointer[trap]
}

type trap struct {
	key  kmsg.Key
	then func()
}

// NewProxy starts a well-behaved proxy that ends with the test.
func NewProxy(t testing.TB, b *localkafka.Broker) *Proxy {
	t.Helper()
	p := &Proxy{}
	p.Proxy = localproxy.NewWith(t, func(own string) (io.ReadWriteCloser, error) {
		conn, err := net.Dial("tcp", b.Addr)
		return &brokerConn{Conn: conn, trap: &p.trap, broker: advertised(b.Addr), proxy: advertised(own)}, err
	})
	return p
}

// LoseReply cuts the line in place of the next reply to a kind of request, just after then.
func (p *Proxy) LoseReply(key kmsg.Key, then func()) { p.trap.Store(&trap{key, then}) }

// HasLostReply reports whether the last LoseReply has taken effect.
func (p *Proxy) HasLostReply() bool { return p.trap.Load() == nil }

// advertised spells an address as a broker's replies do.
func advertised(addr string) []byte {
	at := netip.MustParseAddrPort(addr)
	return binary.BigEndian.AppendUint32([]byte(at.Addr().String()), uint32(at.Port()))
}

// brokerConn follows the frames that pass. A request starts with size[4] key[2] version[2]
// id[4], and a reply with size[4] id[4].
type brokerConn struct {
	net.Conn
	trap          *atomic.Pointer[trap]
	broker, proxy []byte
	keys          sync.Map // of the requests in flight, by id
	// request is what has been written of the current one, and reply what is left to read.
	request, reply []byte
}

func (c *brokerConn) Write(data []byte) (int, error) {
	for c.request = append(c.request, data...); len(c.request) >= 12; {
		size := 4 + int(binary.BigEndian.Uint32(c.request))
		if len(c.request) < size {
			break
		}
		c.keys.Store(string(c.request[8:12]), kmsg.Key(binary.BigEndian.Uint16(c.request[4:])))
		c.request = c.request[size:]
	}
	return c.Conn.Write(data)
}

func (c *brokerConn) Read(into []byte) (int, error) {
	if len(c.reply) == 0 {
		frame, err := c.readFrame()
		if err != nil {
			return 0, err
		}
		key, _ := c.keys.LoadAndDelete(string(frame[4:8]))
		if t := c.trap.Load(); t != nil && key == t.key && c.trap.CompareAndSwap(t, nil) {
			t.then()
			return 0, io.EOF
		}
		c.reply = bytes.ReplaceAll(frame, c.broker, c.proxy)
	}
	n := copy(into, c.reply)
	c.reply = c.reply[n:]
	return n, nil
}

func (c *brokerConn) readFrame() ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(c.Conn, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err := io.ReadFull(c.Conn, frame[4:])
	return frame, err
}
