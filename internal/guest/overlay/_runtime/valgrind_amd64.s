#include "textflag.h"

#define IS_VALGRIND 0x1001
#define MAKE_DEFINED 0x4d430002
#define SYS_sched_yield 24
#define SYS_nanosleep 35

// This is ask_valgrind of sanitizers.c. The request and its arguments are on top of the stack, and the answer is in DX.
#define ASK_VALGRIND MOVQ SP, AX; XORL DX, DX; ROLQ $3, DI; ROLQ $13, DI; ROLQ $61, DI; ROLQ $51, DI; XCHGQ BX, BX

TEXT ·guestMarkUsable(SB), NOSPLIT, $48-16
	MOVQ	$MAKE_DEFINED, 0(SP)
	MOVQ	begin+0(FP), AX
	MOVQ	AX, 8(SP)
	MOVQ	size+8(FP), AX
	MOVQ	AX, 16(SP)
	ASK_VALGRIND
	RET

TEXT ·guestYield(SB), NOSPLIT, $48-0
	MOVQ	$IS_VALGRIND, 0(SP)
	ASK_VALGRIND
	MOVL	$SYS_sched_yield, AX
	TESTL	DX, DX
	JEQ	call
	MOVQ	$0, 0(SP)
	MOVQ	$1000, 8(SP)
	MOVQ	SP, DI
	XORL	SI, SI
	MOVL	$SYS_nanosleep, AX
call:
	SYSCALL
	RET
