package raw

// Extend adds an element to a list and returns it with stale contents, for the
// caller to fill in. Appending a literal builds it on the stack and copies it with
// wider loads, which stalls the processor: a third of a small region's time.
func Extend[T any](list *[]T) *T {
	if n := len(*list); n < cap(*list) {
		*list = (*list)[:n+1]
	} else {
		*list = append(*list, make([]T, 8)...)[:n+1] // whole cache lines, which no other thread's list shares
	}
	return &(*list)[len(*list)-1]
}
