package cluster

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const (
	loopback = "127.0.0.1"

	// These lie below the kernel's ephemeral range, so that no outgoing
	// connection takes a port while its server is starting or restarting.
	firstPort = 20000
	portCount = 12000
)

var portsHandedOut sync.Map

// FreePort returns a loopback port that is free, and never the same one twice.
func FreePort() (int, error) {
	for range portCount {
		port := firstPort + rand.IntN(portCount)
		if _, taken := portsHandedOut.LoadOrStore(port, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", address(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, errors.New("no free loopback port")
}

func address(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}
