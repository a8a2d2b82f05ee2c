package exec

import "braid/column"

// unnest fills s.kept with a row for each element of each row's array, and calls next
// for every chunk of those. A row with no elements counts as filtered.
func (f *flow) unnest(s *step, in *column.Batch, counts *flowCounts, next func() error) error {
	f.failures.Reset()
	arrays := s.unnest.Eval(in, &f.failures)
	for row := 0; row < in.Rows && f.failures.Len() > 0; row++ {
		if reason := f.failures.Err(row); reason != nil {
			if err := f.letters.reject(ref{in, row}, s.fields, reason, false); err != nil {
				return err
			}
		}
	}
	counts.Rejected += int64(f.failures.Len())
	counts.Filtered += int64(in.Rows - f.failures.Len())

	last := width(in)
	elements, bytes := s.kept.Columns[last], 0
	flush := func() error {
		for c, v := range in.Columns {
			if c >= last {
				c++ // the trailer comes after the element
			}
			s.kept.Columns[c].Gather(v, s.selection)
		}
		s.kept.Rows = len(s.selection)
		err := next()
		s.kept.Reset()
		s.selection, bytes = s.selection[:0], 0
		return err
	}
	for row := range in.Rows {
		if arrays.IsNull(row) {
			continue
		}
		size, first := sizeOf(ref{in, row}), true
		for element := range column.Elements(arrays.Bytes(row)) {
			if err := elements.AppendJSONValue(element); err != nil {
				return err
			}
			if first {
				counts.Filtered, first = counts.Filtered-1, false
			} else {
				counts.Unnested++
			}
			s.selection, bytes = append(s.selection, int32(row)), bytes+size
			if len(s.selection) >= chunkRows || bytes >= chunkBytes {
				if err := flush(); err != nil {
					return err
				}
			}
		}
	}
	if len(s.selection) == 0 {
		return nil
	}
	return flush()
}
