package cluster

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// kubeletPort is the same for all machines of this process. Each has a loopback address of its own.
var kubeletPort = sync.OnceValues(FreePort)

// PortState is what a machine does with packets for its kubelet's port.
type PortState int

const (
	// Accepting is a machine whose kubelet runs, or hangs.
	Accepting PortState = iota
	// Refusing is a machine whose kubelet has stopped.
	Refusing
	// Dropping is a machine that is off, paused, cut off or behind a firewall. Its connections stay open, and get no answer.
	Dropping
)

// Machine is a kubelet's port on loopback. It works only on Linux.
type Machine struct {
	Endpoint netip.AddrPort

	mu    sync.Mutex
	state PortState
	// listener is nil while the machine refuses.
	listener    *net.TCPListener
	connections map[*net.TCPConn]bool
	traffic     Traffic
	outages     []Outage
}

// Outage is a time for which a Machine dropped packets. To is zero while it lasts.
type Outage struct{ From, To time.Time }

// Traffic is what a Machine has seen. A real kubelet logs a line for each connection that ends.
type Traffic struct {
	Open, Ended int
	Bytes       int64
}

// NewMachine returns a Machine that accepts connections until the cluster ends.
func (c *Cluster) NewMachine() (*Machine, error) {
	port, err := kubeletPort()
	if err != nil {
		return nil, err
	}
	for range 10 {
		ip := netip.AddrFrom4([4]byte{127, byte(1 + rand.IntN(254)), byte(rand.IntN(256)), byte(1 + rand.IntN(254))})
		m := &Machine{Endpoint: netip.AddrPortFrom(ip, uint16(port)), connections: map[*net.TCPConn]bool{}}
		if err = m.Set(Accepting); !errors.Is(err, syscall.EADDRINUSE) {
			context.AfterFunc(c.lifetime, func() { _ = m.Set(Refusing) })
			return m, err
		}
	}
	return nil, err
}

// Describe puts the machine's address and port into a node's status.
func (m *Machine) Describe(status *corev1.NodeStatus) {
	status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: m.Endpoint.Addr().String()}}
	status.DaemonEndpoints.KubeletEndpoint.Port = int32(m.Endpoint.Port())
}

// Traffic returns what the machine has seen so far.
func (m *Machine) Traffic() Traffic {
	m.mu.Lock()
	defer m.mu.Unlock()
	traffic := m.traffic
	traffic.Open = len(m.connections)
	return traffic
}

// Outages returns every time that the machine has dropped packets, in order.
func (m *Machine) Outages() []Outage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.outages)
}

// Set changes what the machine does from now on.
func (m *Machine) Set(state PortState) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case state == Dropping && m.state != Dropping:
		m.outages = append(m.outages, Outage{From: time.Now()})
	case state != Dropping && m.state == Dropping:
		m.outages[len(m.outages)-1].To = time.Now()
	}
	m.state = state
	if state == Refusing {
		return m.closeAll()
	}
	if m.listener == nil {
		if err := m.listen(); err != nil {
			return err
		}
	}
	err := dropPackets(m.listener, state == Dropping)
	for connection := range m.connections {
		err = errors.Join(err, dropPackets(connection, state == Dropping))
	}
	return err
}

func (m *Machine) closeAll() (err error) {
	if m.listener != nil {
		err, m.listener = m.listener.Close(), nil
	}
	for connection := range m.connections {
		err = errors.Join(err, connection.Close())
	}
	clear(m.connections)
	return err
}

func (m *Machine) listen() error {
	// A dead machine sends no keepalives of its own, and a multipath socket cannot drop packets.
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", m.Endpoint.String())
	if err != nil {
		return err
	}
	m.listener = listener.(*net.TCPListener)
	go m.accept(m.listener)
	return nil
}

func (m *Machine) accept(listener *net.TCPListener) {
	for {
		connection, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		m.mu.Lock()
		if m.state == Refusing || dropPackets(connection, m.state == Dropping) != nil {
			_ = connection.Close()
		} else {
			m.connections[connection] = true
			go m.drain(connection)
		}
		m.mu.Unlock()
	}
}

func (m *Machine) drain(connection *net.TCPConn) {
	received, _ := io.Copy(io.Discard, connection) // However it ends, it has ended.
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = connection.Close()
	delete(m.connections, connection)
	m.traffic.Ended++
	m.traffic.Bytes += received
}
