package column

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

func bigOf(a Int128) *big.Int {
	n := new(big.Int).Lsh(big.NewInt(a.Hi), 64)
	return n.Add(n, new(big.Int).SetUint64(a.Lo))
}

func fits128(n *big.Int) bool {
	return n.Cmp(bigOf(Int128{Hi: math.MinInt64})) >= 0 && n.Cmp(bigOf(Int128{Hi: math.MaxInt64, Lo: math.MaxUint64})) <= 0
}

func bigPow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// interestingInt128s has values of every length, and those next to each power of
// two where a carry or a sign can go wrong.
func interestingInt128s() []Int128 {
	rng := rand.New(rand.NewPCG(1, 2))
	var values []Int128
	for n := range 128 {
		random := uint128{rng.Uint64() >> (128 - n), rng.Uint64() >> max(64-n, 0)}
		values = append(values, random.signed(rng.IntN(2) == 0))
	}
	for _, n := range []int{0, 1, 32, 53, 62, 63, 64, 65, 100, 126, 127} {
		power := uint128{lo: 1 << n}
		if n >= 64 {
			power = uint128{hi: 1 << (n - 64)}
		}
		for _, m := range []uint128{power.sub(uint128{lo: 1}), power, power.add(1)} {
			values = append(values, m.signed(false), m.signed(true))
		}
	}
	// Half way between two floats, and just past it.
	return append(values, Int128{Hi: 1<<53 + 1}, Int128{Hi: 1<<53 + 1, Lo: 1}, Pow10(19), Pow10(38))
}

func TestInt128ArithmeticEqualsBig(t *testing.T) {
	operations := []struct {
		name string
		ours func(a, b Int128) (Int128, bool)
		big  func(z, a, b *big.Int) *big.Int
	}{{"+", Int128.Add, (*big.Int).Add}, {"-", Int128.Sub, (*big.Int).Sub}, {"*", Int128.Mul, (*big.Int).Mul}}
	values := interestingInt128s()
	for _, a := range values {
		for _, b := range values {
			x, y := bigOf(a), bigOf(b)
			for _, op := range operations {
				got, overflow := op.ours(a, b)
				if want := op.big(new(big.Int), x, y); overflow == fits128(want) || !overflow && bigOf(got).Cmp(want) != 0 {
					t.Fatalf("%v %s %v = %v, overflow %v; want %v", x, op.name, y, bigOf(got), overflow, want)
				}
			}
			if a.Cmp(b) != x.Cmp(y) {
				t.Fatalf("Cmp(%v, %v) = %d", x, y, a.Cmp(b))
			}
			if y.Sign() == 0 {
				continue
			}
			q, r := a.QuoRem(b)
			if wantQ, wantR := new(big.Int).QuoRem(x, y, new(big.Int)); fits128(wantQ) && (bigOf(q).Cmp(wantQ) != 0 || bigOf(r).Cmp(wantR) != 0) {
				t.Fatalf("%v / %v = %v rest %v, want %v rest %v", x, y, bigOf(q), bigOf(r), wantQ, wantR)
			}
		}
	}
}

func TestInt128ConversionsEqualBig(t *testing.T) {
	for _, a := range interestingInt128s() {
		x := bigOf(a)
		if want, _ := x.Float64(); a.Float64() != want {
			t.Errorf("Float64(%v) = %v, want %v", x, a.Float64(), want)
		}
		if n, ok := a.Int64(); ok != x.IsInt64() || ok && (n != x.Int64() || Int128Of(n) != a) {
			t.Errorf("Int64(%v) = %v, %v", x, n, ok)
		}
		if x.IsUint64() && Int128OfUint(x.Uint64()) != a {
			t.Errorf("Int128OfUint(%v) differs", x)
		}
		if want := new(big.Int).Neg(x); a.Sign() != x.Sign() || fits128(want) && bigOf(a.Neg()).Cmp(want) != 0 {
			t.Errorf("%v has sign %d and negation %v", x, a.Sign(), bigOf(a.Neg()))
		}
		for p := range MaxDecimalPrecision + 1 {
			if bigOf(Pow10(p)).Cmp(bigPow10(p)) != 0 || a.FitsDigits(p) != (x.CmpAbs(bigPow10(p)) < 0) {
				t.Errorf("FitsDigits(%v, %d) = %v", x, p, a.FitsDigits(p))
			}
			if got, want := formatDecimal(nil, a, p), new(big.Rat).SetFrac(x, bigPow10(p)).FloatString(p); string(got) != want {
				t.Errorf("%v at scale %d is written %s, want %s", x, p, got, want)
			}
		}
	}
}

func TestInt128DoesNotAllocate(t *testing.T) {
	a := Pow10(25)
	if n := testing.AllocsPerRun(10, func() {
		b, _ := a.Mul(Int128Of(-7))
		b, _ = b.Sub(a)
		q, _ := b.QuoRem(a)
		if q.Float64() != -8 {
			t.Fatal(q)
		}
	}); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}
