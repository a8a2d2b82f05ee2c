package registry

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"braid/internal/localregistry"
)

// FuzzFraming reads any bytes as a value and as a key, in each format. A registry that
// answers leaves no reason to wait or stop.
func FuzzFraming(f *testing.F) {
	r := newRig(f)
	f.Add(framed(r.avro("id", `"long"`), "\x0e"))
	f.Add(framed(r.Register("p-value", localregistry.Schema{Type: sr.TypeProtobuf.String(), Text: `syntax = "proto3";
		message A { int64 id = 1; message B { A a = 1; } }`}), "\x04\x00\x00\x0a\x02\x08\x07"))
	f.Add(framed(r.Register("j-value", localregistry.Schema{Type: sr.TypeJSON.String(), Text: "{}"}), `{"id":7}`))
	f.Add([]byte("Obj\x01"))
	f.Fuzz(func(t *testing.T, record []byte) {
		for format := range titles {
			transcoder := NewTranscoder(t.Context(), r.client, format)
			for _, got := range []string{read(transcoder, idColumn, record), readKey(transcoder, record)} {
				if strings.HasPrefix(got, "wait: ") || strings.HasPrefix(got, "stop: ") {
					t.Fatalf("%q as %s: %s", record, format, got)
				}
			}
		}
	})
}
