package kafka

import (
	"bytes"
	"context"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// limitedDecoder takes its decompressor from a client, as a source's does. The client can
// connect to nothing.
func limitedDecoder(t testing.TB) *decoder {
	d := &decoder{step: Config{}.stepBytes()}
	offline := kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed })
	client, err := kgo.NewClient(append(d.options(), offline)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	d.codecs = client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return d
}

func TestBatchAtAndPastItsLimit(t *testing.T) {
	const framing = 13 // of a record with no key, whose two lengths take four bytes each
	record := kmsg.Record{Length: maxBatchBytes - 4, Value: make([]byte, maxBatchBytes-framing)}
	payload := record.AppendTo(make([]byte, 0, maxBatchBytes+1))
	if len(payload) != maxBatchBytes {
		t.Fatalf("the payload has %d bytes", len(payload))
	}
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression().WithLevel(1), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			t.Fatal(err)
		}
		for _, past := range []bool{false, true} {
			d, plain := limitedDecoder(t), payload
			if past {
				plain = payload[:maxBatchBytes+1]
			}
			packed, used := compressor.Compress(new(bytes.Buffer), plain)
			err := d.decode(makeBatch(0, 1, int16(used), packed), true, 0, noLimit)
			if refused := err != nil && strings.Contains(err.Error(), "expands to more than 128 MiB"); refused != past || !past && len(d.records) != 1 {
				t.Errorf("codec %d, %d bytes: %d records, %v", used, len(plain), len(d.records), err)
			}
		}
	}
}
