package localch

import (
	"cmp"
	"errors"
	"net"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
	driverproto "github.com/ClickHouse/clickhouse-go/v2/lib/proto"
)

const revision = int(driverproto.DBMS_TCP_PROTOCOL_VERSION)

// serveNative speaks as much of the native protocol as braid uses: pings, and
// uncompressed queries whose data, if any, is inline.
func (f *front) serveNative(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_ = f.converse(conn) // as a server does, it hangs up on what it cannot read
		}()
	}
}

var errUnexpected = errors.New("unexpected packet")

func (f *front) converse(conn net.Conn) error {
	in := proto.NewReader(conn)
	if err := greet(conn, in); err != nil {
		return err
	}
	for {
		code, err := in.UVarInt()
		if err != nil {
			return err
		}
		var out proto.Buffer
		switch proto.ClientCode(code) {
		case proto.ClientCodePing:
			proto.ServerCodePong.Encode(&out)
		case proto.ClientCodeQuery:
			query, err := readQuery(in)
			if err != nil {
				return err
			}
			if out.Buf, err = f.answerNative(query); err != nil {
				putException(&out, err)
			} else {
				proto.ServerCodeEndOfStream.Encode(&out)
			}
		default:
			return errUnexpected
		}
		if _, err := conn.Write(out.Buf); err != nil {
			return err
		}
	}
}

func greet(conn net.Conn, in *proto.Reader) error {
	if err := expect(in, proto.ClientCodeHello); err != nil {
		return err
	}
	var hello proto.ClientHello
	if err := hello.Decode(in); err != nil {
		return err
	}
	var out proto.Buffer
	refusal := admit(cmp.Or(hello.User, "default"), hello.Password)
	if refusal != nil {
		putException(&out, refusal)
	} else {
		(&proto.ServerHello{Name: "ClickHouse", Major: 26, Minor: 7, Revision: revision, Timezone: "UTC"}).EncodeAware(&out, revision)
	}
	if _, err := conn.Write(out.Buf); err != nil || refusal != nil {
		return cmp.Or(err, refusal)
	}
	_, err := in.Str() // the quota key
	return err
}

func expect(in *proto.Reader, want proto.ClientCode) error {
	code, err := in.UVarInt()
	if err == nil && code != uint64(want) {
		return errUnexpected
	}
	return err
}

// readQuery also reads the empty block that ends a query's external tables.
func readQuery(in *proto.Reader) (*proto.Query, error) {
	query := &proto.Query{}
	if err := query.DecodeAware(in, revision); err != nil {
		return nil, err
	}
	if err := expect(in, proto.ClientCodeData); err != nil {
		return nil, err
	}
	if err := new(proto.ClientData).DecodeAware(in, revision); err != nil {
		return nil, err
	}
	return query, new(proto.Block).DecodeBlock(in, revision, nil)
}

// answerNative returns a query's data packets.
func (f *front) answerNative(query *proto.Query) ([]byte, error) {
	release, err := f.claim(query.ID)
	if err != nil {
		return nil, err
	}
	defer release()
	session, err := f.engine.open()
	if err != nil {
		return nil, err
	}
	defer session.close()
	settings := []string{"implicit_select = 0"}
	for _, s := range query.Settings {
		settings = append(settings, assignment(s.Key, s.Value))
	}
	if _, err := session.run("SET "+strings.Join(settings, ", "), "TSV", nil); err != nil {
		return nil, err
	}
	// The library reads a script, in which an empty line ends inline data. A server does not.
	if insert, data, inline := strings.Cut(query.Body, " FORMAT Native\n"); inline && strings.Contains(data, "\n\n") {
		return nil, session.insert(insert, "Native", []byte(data))
	}
	out, err := session.runBinary(query.Body, "Native")
	if err != nil {
		return nil, err
	}
	var packet proto.Buffer
	proto.ServerCodeData.Encode(&packet)
	packet.PutString("") // the name of a temporary table
	if !strings.HasPrefix(query.Body, "SELECT") {
		return reframe(out, packet.Buf)
	}
	// A result begins with a block that has its columns and no rows.
	header, err := headerOf(session, query.Body)
	if err != nil {
		return nil, err
	}
	return reframe(append(header, out...), packet.Buf)
}

func headerOf(s *session, sql string) ([]byte, error) {
	described, err := s.run("DESCRIBE ("+sql+")", "TSVRaw", nil)
	if err != nil {
		return nil, err
	}
	var header proto.Buffer
	header.PutInt(strings.Count(string(described), "\n"))
	header.PutInt(0)
	for line := range strings.Lines(string(described)) {
		fields := strings.Split(line, "\t")
		header.PutString(fields[0])
		header.PutString(fields[1])
	}
	return header.Buf, nil
}

func putException(out *proto.Buffer, err error) {
	e := proto.Exception{Name: "DB::Exception", Message: err.Error()}
	if match := codePattern.FindStringSubmatch(e.Message); match != nil {
		code, _ := strconv.Atoi(match[1])
		e.Code = proto.Error(code)
	}
	proto.ServerCodeException.Encode(out)
	e.EncodeAware(out, revision)
}
