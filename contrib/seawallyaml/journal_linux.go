package seawallyaml

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"syscall"
)

// A journal hears from inotify how a file got its contents. A new inode does not
// tell: a file that is created and then written has one too.
type journal struct{ fd, watch int }

// Without inotify, as when the user's instances are used up, fd is -1 and no
// rename is ever proved.
func openJournal() *journal {
	fd, _ := syscall.InotifyInit1(syscall.IN_NONBLOCK | syscall.IN_CLOEXEC)
	return &journal{fd: fd}
}

func (j *journal) close() { _ = syscall.Close(j.fd) }

// lastChange returns the latest change to the file at path since the last call.
func (j *journal) lastChange(path string) change {
	// Asked each time, since the directory itself may have been replaced.
	watch, _ := syscall.InotifyAddWatch(j.fd, filepath.Dir(path), syscall.IN_MOVED_TO|syscall.IN_CREATE|syscall.IN_MODIFY)
	if watch != j.watch {
		_, _ = syscall.InotifyRmWatch(j.fd, uint32(j.watch))
		j.watch = watch
	}
	last, buffer := unchanged, make([]byte, 4096)
	for {
		n, _ := syscall.Read(j.fd, buffer)
		if n <= 0 {
			return last
		}
		for events := buffer[:n]; len(events) > 0; {
			var event syscall.InotifyEvent
			size, _ := binary.Decode(events, binary.NativeEndian, &event)
			name := bytes.TrimRight(events[size:size+int(event.Len)], "\x00")
			events = events[size+int(event.Len):]

			isOurs := int(event.Wd) == watch && string(name) == filepath.Base(path)
			if isOurs && event.Mask&syscall.IN_MOVED_TO != 0 {
				last = swapped
			} else if isOurs || event.Mask&syscall.IN_Q_OVERFLOW != 0 {
				last = written
			}
		}
	}
}
