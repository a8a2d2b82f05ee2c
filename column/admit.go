package column

import "math"

// AdmitsWord reports whether a word that was stored or sent is safe in a vector of t. No
// float is ever NaN or infinite, and comparisons rely on that.
func (t Type) AdmitsWord(word int64) bool {
	return !t.Kind.IsFloat() || math.Abs(math.Float64frombits(uint64(word))) <= math.MaxFloat64
}

// AdmitsBytes is AdmitsWord for a type that is kept in Data. Whatever reads a vector
// trusts a value's width, and that a nested one is JSON.
func (t Type) AdmitsBytes(value []byte) bool {
	return t.Kind == String || t.Kind.admitsBytes(value)
}

func (k Kind) admitsBytes(value []byte) bool {
	switch {
	case k == Decimal || k == UUID:
		return len(value) == 16
	case k.IsNested():
		// The depth is bounded for the stack's sake, and not to the limit of a field: a whole record may be one value.
		c := jsonChecker{text: value, depth: -MaxJSONDepth}
		return c.whole() && value[0] > ' ' && value[len(value)-1] > ' '
	}
	return true
}
