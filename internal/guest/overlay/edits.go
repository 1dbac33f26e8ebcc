package main

// An edit replaces text that occurs exactly once in a file of the runtime.
type edit struct{ file, old, new string }

// signalEdit is for every version, as it depends on nothing around it. Without it, Go's own threads would take SIGCHLD, SIGPROF,
// SIGSTKFLT and glibc's SIGRTMIN from a program that waits for them, and run its handlers on stacks that are too small.
var signalEdit = edit{
	"signal_unix.go", "if flags&_SigUnblock != 0 {",
	"if flags&_SigUnblock != 0 && sig != _SIGCHLD && sig != _SIGPROF && sig != _SIGSTKFLT && sig != 34 {",
}

var edits = []edit{
	signalEdit,

	// The library's constructor gives Go's start to the C code, which makes it at the first use.
	{"rt0_linux_amd64.s", "JMP\t_rt0_amd64_lib(SB)", "LEAQ _rt0_amd64_lib(SB), DI; LEAQ ferry_hold_go(SB), AX; JMP AX"},

	// calls.go
	{"cgocall.go", "<-main_init_done\n", "guestBeginCall(gp.m)\n"},
	{"cgocall.go", "sp := gp.m.g0.sched.sp //", "if guestCallsPlainly(gp, fn, frame, ctxt) { return }; sp := gp.m.g0.sched.sp //"},

	// A thread's stack does not move, so a call from outside it need not ask where it is (a tenth of a region on a fiber).
	{"cgocall.go", "mp.g0StackAccurate = false\n", "signal = signal || mp.g0StackAccurate; mp.g0StackAccurate = false\n"},

	// tables.go
	{"mpagealloc_64bit.go", `sysReserve(nil, b, `, `guestPlaceTable(b, `},
	{"mpagealloc_64bit.go", `sysReserve(nil, nbytes, `, `guestPlaceTable(nbytes, `},
	{"mpagealloc_64bit.go", `sysMap(unsafe.Pointer(need.base.addr()), need.size(), p.sysStat, `, `guestMapTable(need, p.sysStat, `},
	{"mpagealloc_64bit.go", `sysMap(unsafe.Pointer(need.base.addr()), need.size(), sysStat, `, `guestMapTable(need, sysStat, `},

	// pages.go
	{"mheap.go", `nBase-v, &gcController.heapReleased, "heap")`, `nBase-v, &gcController.heapReleased, "heap"); guestPreferHugePages(v, nBase-v, npage)`},

	// threads.go
	{"proc.go", "newm(sysmon, nil, -1)", "newm(sysmon, nil, -1); guestStartRecruiter()"},
	{"proc.go", "nmp := mget()\n", "nmp := mget(); if nmp == nil { guestQueueProcessor(pp, spinning, lockheld); releasem(mp); return }\n"},
	{"proc.go", "newm(nil, p, -1)", "startm(p, false, false)"},
	{"proc.go", "mput(gp.m)\n\tunlock(&sched.lock)\n", "if guestTakeProcessor(gp.m) { return }; mput(gp.m)\n\tunlock(&sched.lock)\n"},
	{"mgc.go", "startCycle(now, int(gomaxprocs), ", "startCycle(now, guestCollectors(), "},

	// valgrind.go. The usual search for the end of a C string reads beyond it.
	{"string.go", `if GOOS == "plan9" {`, "if true {"},
	{"sys_linux_amd64.s", "MOVL\t$SYS_sched_yield, AX", "JMP runtime·guestYield(SB)"},
	{"stack.go", "func stackfree(stk stack) {", "func stackfree(stk stack) { guestMarkUsable(stk.lo, stk.hi-stk.lo)"},
	{"stack.go", "unsafe.Pointer(old.hi-ncopy), ncopy)", "unsafe.Pointer(old.hi-ncopy), ncopy); guestMarkUsable(new.lo, new.hi-new.lo)"},

	// A thread's first free makes glibc reserve 64 MiB for it. This leaves 24 bytes for each of Go's few threads.
	{"cgo/gcc_linux_amd64.c", "free(v);", ""},
}
