// Package mpi reads what MPI launchers tell a process of its rank, and knows what the tools need of MPI libraries.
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

// OwnCopies returns the variables that make each rank copy its own buffers. Otherwise a rank on the same machine reads
// them through the system, which fails on a page that the checker has closed, and hides the read from it.
func OwnCopies(getenv func(string) string) []string {
	variables := []string{
		"OMPI_MCA_btl_vader_single_copy_mechanism=none", "OMPI_MCA_smsc=^cma,knem,xpmem",
		"MPIR_CVAR_CH4_CMA_ENABLE=0", "MPICH_SMP_SINGLE_COPY_MODE=NONE", "FI_SHM_DISABLE_CMA=1",
	}
	if getenv("UCX_TLS") == "" { // a list of the user's may be all that the network allows
		variables = append(variables, "UCX_TLS=^cma")
	}
	return variables
}
