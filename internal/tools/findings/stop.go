package findings

// StopSocket is where, in the folder of reports, ferry check --gdb hears of each finding as it is made.
const StopSocket = "stops"

// A Stop is the one message on a connection to that socket. Its thread waits until the connection is closed.
type Stop struct {
	Finding Finding
	Process Process
	Thread  int
}
