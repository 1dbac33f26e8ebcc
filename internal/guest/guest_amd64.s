#include "textflag.h"

// The frame is never used: the check for it is what grows the stack.
TEXT ·ReserveStack(SB), $600000-0
	RET

// A goroutine's record starts with its stack's bounds, two guards, its panic and its defer.
TEXT ·threadRecord(SB), NOSPLIT, $0-8
	MOVQ TLS, AX
	MOVQ 0(AX)(TLS*1), AX
	MOVQ 48(AX), AX
	MOVQ AX, ret+0(FP)
	RET

// A processor's record has its count of scheduling decisions at 16.
TEXT ·tickProcessor(SB), NOSPLIT, $0-8
	MOVQ TLS, AX
	MOVQ 0(AX)(TLS*1), AX
	MOVQ 48(AX), AX
	ADDQ offset+0(FP), AX
	MOVQ 0(AX), AX
	INCL 16(AX)
	RET
