//go:build !(linux && amd64)

package probe

func hit(_, _, _, _, _ uint64, _ *byte, _ int) {}
