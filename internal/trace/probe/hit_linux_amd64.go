package probe

//go:noescape
func hit(site, nanoseconds, shard, retries, weight uint64, name *byte, length int)
