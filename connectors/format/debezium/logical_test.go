package debezium

import (
	"encoding/base64"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestAppendLogical(t *testing.T) {
	const connect, times = "org.apache.kafka.connect.data.", "io.debezium.time."
	for _, c := range [][3]string{
		{decimalName, `"BNI="`, `12.34`},
		{decimalName, `"\/w=="`, `-0.01`},
		{decimalName, `""`, `error: not a decimal in base64`},
		{decimalName, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`},
		{"io.debezium.data.VariableScaleDecimal", `{"scale":-2,"value":"BNI="}`, `123400`},
		{"io.debezium.data.VariableScaleDecimal", `{"scale":-2,"value":"AA=="}`, `0`},
		{"io.debezium.data.VariableScaleDecimal", `{"scale":2000000000,"value":"BNI="}`, `error: too large`},
		{"io.debezium.data.VariableScaleDecimal", `{"value":"BNI="}`, `error: not a decimal's scale and value`},
		{connect + "Date", `19783`, `"2024-03-01"`},
		{times + "Date", `-1`, `"1969-12-31"`},
		{times + "Date", `null`, `null`},
		{times + "IsoDate", `"2024-03-01Z"`, `"2024-03-01"`},
		{connect + "Time", `45000500`, `"12:30:00.5"`},
		{times + "Time", `0`, `"00:00:00"`},
		{times + "MicroTime", `-3020399000000`, `"-838:59:59"`},
		{times + "NanoTime", `3600000000001`, `"01:00:00.000000001"`},
		{connect + "Timestamp", `1000`, `"1970-01-01T00:00:01Z"`},
		{times + "Timestamp", `-1`, `"1969-12-31T23:59:59.999Z"`},
		{times + "Timestamp", `1.5`, `error: not the whole number`},
		{times + "MicroTimestamp", `1529507596945104`, `"2018-06-20T15:13:16.945104Z"`},
		{times + "MicroTimestamp", `-9223372036832400000`, `"-infinity"`},
		{times + "NanoTimestamp", `1700000000123456789`, `"2023-11-14T22:13:20.123456789Z"`},
		{times + "ZonedTimestamp", `"2024-03-01T00:30:00+08:00"`, `"2024-03-01T00:30:00+08:00"`},
		{jsonName, `" {\"a\": [1]}\n"`, `{"a": [1]}`},
		{jsonName, `"{cut"`, `"{cut"`},
		{jsonName, `"` + placeholder + `"`, `"` + placeholder + `"`},
		{"io.debezium.data.Uuid", `"00112233-4455-6677-8899-aabbccddeeff"`, `"00112233-4455-6677-8899-aabbccddeeff"`},
		{"shop.Address", `1`, `unknown`},
	} {
		dst, known, err := AppendLogical([]byte("["), c[0], map[string]string{"scale": "2"}, []byte(c[1]))
		got := string(dst[1:])
		if err != nil {
			got += "error: " + err.Error()
		} else if !known {
			got += "unknown"
		}
		if dst[0] != '[' || !matches(got, c[2]) {
			t.Errorf("%s %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestDecimalsAgreeWithBigNumbers(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	power := func(base, exponent int) *big.Int {
		return new(big.Int).Exp(big.NewInt(int64(base)), big.NewInt(int64(exponent)), nil)
	}
	for range 5000 {
		twos, scale := make([]byte, 1+rng.IntN(20)), rng.IntN(45)
		for i := range twos {
			twos[i] = [...]byte{0, 0, 0x80, 0xff, byte(rng.Uint32())}[rng.IntN(5)]
		}
		n := new(big.Int).SetBytes(twos)
		if twos[0] >= 0x80 {
			n.Sub(n, power(256, len(twos)))
		}
		raw := strconv.Quote(base64.StdEncoding.EncodeToString(twos))
		got, _, err := AppendLogical(nil, decimalName, map[string]string{"scale": strconv.Itoa(scale)}, []byte(raw))
		if want := new(big.Rat).SetFrac(n, power(10, scale)).FloatString(scale); err != nil || string(got) != want {
			t.Fatalf("%x at scale %d: got %s and %v, want %s", twos, scale, got, err, want)
		}
	}
}
