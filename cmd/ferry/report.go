package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/internal/tools/profile"
	"github.com/ferry/ferry/internal/tools/report/stored"
	"github.com/ferry/ferry/internal/tools/report/units"
	"github.com/ferry/ferry/internal/trace"
)

type report interface{ WriteText(io.Writer) error }

type mergeable[R any] interface {
	*R
	report
	Merge(other *R)
}

// publish writes a report beside the program's own output. Ranks write theirs at once, so that they do not mix.
func (l *launch) publish(r report) (err error) {
	var text strings.Builder
	if l.rank != nil {
		fmt.Fprintf(&text, "Rank %d\n", *l.rank)
	}
	if l.json != "" {
		err = stored.Write(l.json, r)
	}
	err = errors.Join(err, r.WriteText(&text))
	_, _ = os.Stderr.WriteString(text.String())
	return err
}

func merge[R any, P mergeable[R]](paths []string, header stored.Header) (sum P, parts []*R, _ error) {
	sum = new(R)
	for _, path := range paths {
		part := new(R)
		file, err := stored.Open(path)
		if err == nil {
			err = file.Decode(header, part)
		}
		if err != nil {
			return nil, nil, err
		}
		sum.Merge(part)
		parts = append(parts, part)
	}
	return sum, parts, nil
}

func reportCommand() *cobra.Command {
	var j judge
	command := &cobra.Command{
		Use:     "report [flags] FILE...",
		Short:   "Merge the JSON reports of check, profile or trace, such as those of MPI ranks",
		Example: "  mpirun -n 4 ferry profile --json run.json ./app\n  ferry report run.*.json\n  ferry report --junit check.xml check.*.json",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			return printMerged(command.OutOrStdout(), paths, &j)
		},
	}
	j.addFlags(command)
	addMergedPage(command)
	return command
}

// A rank is one file's line in the table of ranks.
type rank struct {
	header stored.Header
	load   uint64 // by which the ranks' balance is judged
	cells  string
}

func printMerged(out io.Writer, paths []string, j *judge) error {
	first, err := stored.Open(paths[0])
	if err != nil {
		return err
	}
	if first.Kind != findings.Header.Kind && j.isAsked() {
		return fmt.Errorf("%s is a report of %q, and the options about findings need those of check", paths[0], first.Kind)
	}
	switch first.Kind {
	case findings.Header.Kind:
		return printChecks(out, paths, j)
	case profile.Header.Kind:
		_, err = printRanks(out, paths, profile.Header, "directives\ttime\tkernels\ttransfers\tbytes", func(r *profile.Report) rank {
			all, kernels, transfers := r.Totals()
			return rank{r.Header, all.Time, fmt.Sprintf("%d\t%s\t%s\t%s\t%s",
				all.Calls, units.Time(all.Time), units.Time(kernels.Time), units.Time(transfers.Time), units.Bytes(transfers.Bytes))}
		})
	case trace.Header.Kind:
		_, err = printRanks(out, paths, trace.Header, "time at sites", func(r *trace.Report) rank {
			var total uint64
			for _, s := range r.Sites {
				total += s.Total
			}
			return rank{r.Header, total, units.Time(total)}
		})
	default:
		err = fmt.Errorf("%s is a report of %q, and ferry report merges those of check, profile and trace", paths[0], first.Kind)
	}
	return err
}

func printChecks(out io.Writer, paths []string, j *judge) error {
	if err := j.prepare(nil, ""); err != nil {
		return err
	}
	sum, err := tabulateRanks(out, paths, findings.Header, "findings", func(r *findings.Report) rank {
		j.suppressions.Apply(r)
		if r.RanNoRegion() {
			return rank{r.Header, 0, fmt.Sprint(r.Mistakes(), " (no region reached a device)")}
		}
		return rank{r.Header, 0, fmt.Sprint(r.Mistakes())}
	})
	if err != nil {
		return err
	}
	j.suppressions.Apply(sum)
	return errors.Join(sum.WriteText(out), j.conclude(sum, nil))
}

func printRanks[R any, P mergeable[R]](out io.Writer, paths []string, header stored.Header, columns string, describe func(P) rank) (P, error) {
	sum, err := tabulateRanks(out, paths, header, columns, describe)
	if err != nil {
		return nil, err
	}
	return sum, sum.WriteText(out)
}

// tabulateRanks writes a line for each file, and returns their sum.
func tabulateRanks[R any, P mergeable[R]](out io.Writer, paths []string, header stored.Header, columns string, describe func(P) rank) (P, error) {
	sum, parts, err := merge[R, P](paths, header)
	if err != nil {
		return nil, err
	}
	var ranks []rank
	for i, part := range parts {
		r := describe(part)
		if r.header.Rank == nil {
			r.header.Rank = &i
		} else if slices.ContainsFunc(ranks, func(other rank) bool { return *other.header.Rank == *r.header.Rank }) {
			return nil, fmt.Errorf("%s is a second report of rank %d", paths[i], *r.header.Rank)
		}
		ranks = append(ranks, r)
	}
	slices.SortFunc(ranks, func(a, b rank) int { return *a.header.Rank - *b.header.Rank })
	var text strings.Builder
	busiest, total := ranks[0], 0.0
	fmt.Fprintf(&text, "rank\t%s\n", columns)
	for _, r := range ranks {
		fmt.Fprintf(&text, "%d\t%s\n", *r.header.Rank, r.cells)
		if total += float64(r.load); r.load > busiest.load {
			busiest = r
		}
	}
	if total > 0 && len(ranks) > 1 {
		fmt.Fprintf(&text, "Imbalance: rank %d takes %.2f times the mean.\n", *busiest.header.Rank, float64(busiest.load)*float64(len(ranks))/total)
	}
	return sum, units.WriteColumns(out, text.String()+"\n")
}
