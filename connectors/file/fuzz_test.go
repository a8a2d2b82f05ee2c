package file

import (
	"bytes"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format/csv"
)

// FuzzFile reads any bytes as a file of JSON or CSV. It must come to an end or an error,
// with its records in order.
func FuzzFile(f *testing.F) {
	for _, content := range []string{"{\"a\":1}\r\n\n{\"a\":\"}\"}", "[\n{\"a\":\n1},{}\n]", "sep=;\na;b\n1;\"x\ny\"\n", "\xff\xfea\x00\n\x001\x00"} {
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		_, _ = zipper.Write([]byte(content))
		_ = zipper.Close()
		for _, data := range [][]byte{[]byte(content), zipped.Bytes(), zstd.EncodeTo(nil, []byte(content))} {
			f.Add(data, false)
			f.Add(data, true)
		}
	}
	path := f.TempDir() + "/input"
	f.Fuzz(func(t *testing.T, data []byte, isCSV bool) {
		cfg := Config{Path: write(t, path, string(data))}
		if isCSV {
			cfg.CSV = &csv.Options{Fields: []column.Field{{Name: "a", Type: column.Of(column.Int64)}}}
		}
		s, err := Open(cfg)
		if err != nil {
			return
		}
		defer s.Close()
		for last := int64(0); ; {
			chunks, err := s.Poll()
			if err != nil {
				return
			}
			for _, chunk := range chunks {
				for _, r := range chunk.Records {
					if r.Offset < last {
						t.Fatalf("line %d comes after line %d", r.Offset, last)
					}
					last = r.Offset
				}
				if chunk.Supply == connectors.Finished {
					return
				}
			}
		}
	})
}
