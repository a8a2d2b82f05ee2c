//go:build !amd64

package clickhouse

func (e *lz4Encoder) putMatches(dst, src []byte) (out, done int) {
	return e.putMatchesPortably(dst, src)
}
