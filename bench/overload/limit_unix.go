//go:build unix

package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// period is the one that Kubernetes and Docker give the kernel.
const period = 100 * time.Millisecond

// limitCPU holds a process to so many processors, as a container's limit does. Call
// lift once the process has ended.
func limitCPU(p *os.Process, cpus float64, procs int) (lift func()) {
	quota := time.Duration(cpus * float64(period))
	lift, err := joinCgroup(p.Pid, quota)
	if err == nil {
		return lift
	}
	sayWhy.Do(func() {
		log.Printf("stopping the server for a part of each %v, since it can have no cgroup: %v", period, err)
	})
	go func() {
		for range time.Tick(period) {
			if p.Signal(syscall.SIGCONT) != nil {
				return
			}
			time.Sleep(quota / time.Duration(procs))
			_ = p.Signal(syscall.SIGSTOP) // The next round sees if it has ended.
		}
	}()
	return func() {}
}

var sayWhy sync.Once

func joinCgroup(pid int, quota time.Duration) (remove func(), _ error) {
	root, file, limit := "/sys/fs/cgroup", "cpu.max", fmt.Sprint(quota.Microseconds(), period.Microseconds())
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err != nil { // Version 1.
		root, file, limit = "/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", fmt.Sprint(quota.Microseconds())
	}
	group := filepath.Join(root, fmt.Sprint("seawall-overload-", pid))
	if err := os.Mkdir(group, 0o700); err != nil {
		return nil, err
	}
	write := func(name, text string) error { // With no O_CREATE, so that a plain directory fails.
		f, err := os.OpenFile(filepath.Join(group, name), os.O_WRONLY, 0)
		if err == nil {
			_, err = f.WriteString(text)
			err = errors.Join(err, f.Close())
		}
		return err
	}
	err := write(file, limit)
	if err == nil {
		err = write("cgroup.procs", fmt.Sprint(pid))
	}
	if remove = func() { _ = os.Remove(group) }; err != nil {
		remove()
	}
	return remove, err
}
