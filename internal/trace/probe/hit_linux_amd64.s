#include "textflag.h"

// The tracer finds this code by the mark at its end. It puts a uprobe on the first NOP.
// The second never runs, and a uprobe on it turns sampling off.
TEXT ·hit(SB), NOSPLIT, $0-56
	MOVQ site+0(FP), DI
	MOVQ nanoseconds+8(FP), SI
	MOVQ shard+16(FP), DX
	MOVQ retries+24(FP), CX
	MOVQ weight+32(FP), R8
	MOVQ name+40(FP), R9
	MOVQ length+48(FP), R10
	BYTE $0x90
	BYTE $0xc3 // RET, which the assembler might pad or take for the end
	BYTE $0x90
	QUAD $0x52502d5952524546 // FERRY-PR
	QUAD $0x312d54412d45424f // OBE-AT-1
	RET
