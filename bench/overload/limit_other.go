//go:build !unix

package main

import (
	"log"
	"os"
)

func limitCPU(p *os.Process, _ float64, _ int) func() {
	_ = p.Kill()
	log.Fatal("-cpus needs a Unix system")
	return nil
}
