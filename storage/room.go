package storage

// Room describes the disk that a store is on.
type Room struct {
	Dir         string
	Free, Total int64
}

// Room returns false where the file system does not say.
func (p *Pipeline) Room() (_ Room, known bool) { return p.store.room() }

func (s *Store) room() (_ Room, known bool) {
	usage, err := s.files.GetDiskUsage(s.dir)
	return Room{s.dir, int64(usage.AvailBytes), int64(usage.TotalBytes)}, err == nil && usage.TotalBytes > 0
}
