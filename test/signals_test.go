//go:build linux && amd64

package test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// forEachLauncher runs a test for each command that starts a program.
func forEachLauncher(t *testing.T, test func(t *testing.T, command string)) {
	t.Parallel()
	for _, command := range []string{"run", "check", "profile", "trace"} {
		t.Run(command, func(t *testing.T) {
			if command == "trace" {
				skipIfRefused(t, ferryTool(t, "trace", "true").stderr)
			}
			test(t, command)
		})
	}
}

func TestAProgramInheritsWhatTheCommandHas(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, command string) {
		program := compile(t, "testdata/inheritance.c")
		want := onFerry(t, nil, program, program).requireSuccess(t).stdout
		require.Regexp(t, `(?s)ignores 1\n.*blocks 15\n.*has 3\n.*may open 200`, want)
		assert.Equal(t, want, onFerry(t, nil, program, built(t, "bin/ferry"), command, program).stdout)
	})
}

// A listener is testdata/listener.c under one of ferry's commands.
type listener struct {
	*exec.Cmd
	lines  *bufio.Scanner
	stderr bytes.Buffer
}

func listen(t *testing.T, command string, terminal *os.File) *listener {
	ctx, cancel := context.WithTimeout(t.Context(), hangLimit)
	t.Cleanup(cancel)
	l := &listener{Cmd: exec.CommandContext(ctx, built(t, "bin/ferry"), command, compile(t, "testdata/listener.c"))}
	l.Env, l.Stderr, l.SysProcAttr = cleanEnvironment(), &l.stderr, &syscall.SysProcAttr{Setpgid: true}
	if terminal != nil {
		l.Stdin, l.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	}
	output, err := l.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, l.Start())
	l.lines = bufio.NewScanner(output)
	l.next(t)
	return l
}

func (l *listener) next(t *testing.T) int {
	require.True(t, l.lines.Scan(), "the program has ended")
	number, err := strconv.Atoi(l.lines.Text())
	require.NoError(t, err)
	return number
}

func TestEverySignalReachesTheProgram(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, command string) {
		l := listen(t, command, nil)
		for signal := syscall.Signal(1); signal <= 64; signal++ {
			const glibcsFirst, glibcsSecond = 32, 33
			switch signal {
			case syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGTERM, syscall.SIGTSTP, glibcsFirst, glibcsSecond:
			default:
				require.NoError(t, l.Process.Signal(signal))
				require.EqualValues(t, signal, l.next(t))
			}
		}
		require.NoError(t, l.Process.Signal(syscall.SIGTSTP))
		require.NoError(t, unix.Waitid(unix.P_PID, l.Process.Pid, nil, unix.WSTOPPED, nil), "a shell must see the job stop")
		require.NoError(t, l.Process.Signal(syscall.SIGCONT))
		require.EqualValues(t, syscall.SIGCONT, l.next(t))

		require.NoError(t, l.Process.Signal(syscall.SIGTERM))
		if err := l.Wait(); command == "run" {
			assert.EqualError(t, err, "signal: terminated")
		} else {
			assert.EqualError(t, err, "exit status 143")
			assert.NotContains(t, l.stderr.String(), "no report")
		}
	})
}

func TestKillingTheCommandEndsTheProgramUnlessItIsOnlyTraced(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, command string) {
		l := listen(t, command, nil)
		require.NoError(t, l.Process.Kill())
		if command == "trace" {
			require.NoError(t, unix.Waitid(unix.P_PID, l.Process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil))
			require.NoError(t, syscall.Kill(-l.Process.Pid, syscall.SIGUSR1))
			assert.EqualValues(t, syscall.SIGUSR1, l.next(t))
			require.NoError(t, syscall.Kill(-l.Process.Pid, syscall.SIGTERM))
		}
		assert.False(t, l.lines.Scan(), "its output ends")
		assert.Error(t, l.Wait())
	})
}

func TestAProgramsSignalToItsParentDoesNotComeBack(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "alive\n", ferryTool(t, "profile", "sh", "-c", "kill -USR1 $PPID; sleep 0.3; echo alive").stdout)
}

func TestATerminalsSignalsArriveOnce(t *testing.T) {
	t.Parallel()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	defer func() { _ = terminal.Close() }()

	l := listen(t, "profile", terminal)
	for range 20 {
		_, err = keyboard.WriteString("\x03")
		require.NoError(t, err)
		require.EqualValues(t, syscall.SIGINT, l.next(t))
		require.NoError(t, l.Process.Signal(syscall.SIGUSR1))
		require.EqualValues(t, syscall.SIGUSR1, l.next(t))
	}
	require.NoError(t, keyboard.Close())
	assert.ElementsMatch(t, []int{int(syscall.SIGHUP), int(syscall.SIGCONT)}, []int{l.next(t), l.next(t)}, "the terminal has hung up")
	require.NoError(t, l.Process.Signal(syscall.SIGTERM))
	assert.Error(t, l.Wait())
}
