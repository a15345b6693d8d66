package cluster

import (
	"errors"
	"syscall"
)

// hasMachines says whether simulated nodes get an address.
const hasMachines = true

// dropPackets makes a socket ignore every packet, without root, by asking for a time to live that none has.
func dropPackets(socket syscall.Conn, drop bool) error {
	var minTTL int
	if drop {
		minTTL = 255
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	err = raw.Control(func(fd uintptr) {
		setErr = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_IP, syscall.IP_MINTTL, minTTL)
	})
	return errors.Join(err, setErr)
}
