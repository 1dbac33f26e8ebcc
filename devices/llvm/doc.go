// Package llvm drives devices through the libomptarget that a program would have loaded without ferry. It opens
// that library privately, and asks it only to load, allocate, copy and launch. So ferry runs
// the images that its own drivers cannot. The package has no API: importing it registers the driver.
package llvm
