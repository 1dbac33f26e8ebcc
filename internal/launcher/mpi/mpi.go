// Package mpi reads what MPI launchers tell a process of its rank.
package mpi

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// Open MPI's and MPICH's variables come first, because under mpirun Slurm's describe the whole allocation.
var (
	ranks      = []string{"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"}
	localRanks = []string{"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}
)

// Rank returns the process's rank, or nil without a launcher.
func Rank(getenv func(string) string) (*int, error) { return first(getenv, ranks) }

// LocalRank returns the process's rank among those on its machine.
func LocalRank(getenv func(string) string) (int, error) {
	rank, err := first(getenv, localRanks)
	if rank == nil {
		return 0, cmp.Or(err, fmt.Errorf("there is no local rank: none of %s is set", strings.Join(localRanks, ", ")))
	}
	return *rank, nil
}

func first(getenv func(string) string, names []string) (*int, error) {
	for _, name := range names {
		if text := strings.TrimSpace(getenv(name)); text != "" {
			rank, err := strconv.ParseUint(text, 10, 31)
			if err != nil {
				return nil, fmt.Errorf("%s=%q is not a rank", name, text)
			}
			return new(int(rank)), nil
		}
	}
	return nil, nil
}

// FileOf returns a rank's own name for a file: out.json becomes out.3.json.
func FileOf(path string, rank *int) string {
	if rank == nil || strings.HasPrefix(path, "/dev/") {
		return path
	}
	extension := filepath.Ext(path)
	return fmt.Sprintf("%s.%d%s", strings.TrimSuffix(path, extension), *rank, extension)
}
