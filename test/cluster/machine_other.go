//go:build !linux

package cluster

import (
	"errors"
	"syscall"
)

const hasMachines = false

func dropPackets(syscall.Conn, bool) error { return errors.ErrUnsupported }
