package nodehealth

import (
	"fmt"
	"io"
	"net"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func nodeAt(port int, addresses ...corev1.NodeAddress) *corev1.Node {
	node := &corev1.Node{Status: corev1.NodeStatus{Addresses: addresses}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(port)
	return node
}

func TestAMachineAnswersByAcceptingOrRefusingAndIsSentNothing(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := listener.Addr().(*net.TCPAddr).Port
	node := nodeAt(port, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "127.0.0.1"})

	if !Probe(t.Context(), node) {
		t.Fatal("a port that accepts did not count as an answer")
	}
	connection, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	if sent, err := io.ReadAll(connection); len(sent) > 0 || err != nil {
		t.Errorf("the probe sent %q, and ended with %v", sent, err)
	}
	if Probe(t.Context(), nodeAt(port)) {
		t.Error("a node with no address answered")
	}
	if err := listener.Close(); err != nil || !Probe(t.Context(), node) {
		t.Errorf("a port that refuses did not count as an answer (closing it: %v)", err)
	}
}

func TestOnlyAMachinesOwnAddressesAreProbed(t *testing.T) {
	node := nodeAt(0,
		corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "203.0.113.1"},
		corev1.NodeAddress{Type: corev1.NodeHostName, Address: "node.invalid"},
		corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "fe80::1"},
		corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "0.0.0.0"},
		corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "2001:db8::1"},
	)
	if got, want := fmt.Sprint(kubeletEndpoints(node)), "[[2001:db8::1]:10250 203.0.113.1:10250]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
