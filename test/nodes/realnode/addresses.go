//go:build linux

package realnode

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// Address returns the node's IPv4 address.
func (n *Node) Address() net.IP { return n.address }

// SpareAddress returns an address on the bridge that is kept free for this node.
func (n *Node) SpareAddress() net.IP { return net.IPv4(10, 96, 2, byte(n.index)) }

// ChangeAddress gives the node another address in place of its own. Its pods run on, but other nodes no longer reach them.
func (n *Node) ChangeAddress(ctx context.Context, address net.IP) error {
	old := n.address
	n.address = address
	return n.readdress(ctx, address, func(handle *netlink.Handle) error {
		link, err := handle.LinkByName(nodeLinkName)
		if err != nil {
			return err
		}
		return errors.Join(handle.AddrDel(link, onBridge(old)), configure(handle, nodeLinkName, address, n.index))
	})
}

// AddUnreachableAddress makes the node dual-stack until it is powered off. Its first address is
// then an IPv6 address to which no other node has a route.
func (n *Node) AddUnreachableAddress(ctx context.Context) error {
	n.unreachable = net.ParseIP(fmt.Sprint("fd00::", n.index))
	return n.readdress(ctx, n.unreachable, func(handle *netlink.Handle) error {
		loopback, err := handle.LinkByName("lo")
		if err != nil {
			return err
		}
		return handle.AddrAdd(loopback, &netlink.Addr{IPNet: netlink.NewIPNet(n.unreachable)})
	})
}

// readdress changes the node's network while its kubelet is stopped, and waits until the Node has the new address.
func (n *Node) readdress(ctx context.Context, address net.IP, change func(*netlink.Handle) error) error {
	if err := errors.Join(n.Stop(Kubelet), n.changeNetwork(change), n.Start(Kubelet)); err != nil {
		return fmt.Errorf("giving node %s the address %s: %w", n.Name, address, err)
	}
	want := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()}
	return cluster.Await(ctx, fmt.Sprintf("node %s to report the address %s", n.Name, address), func(ctx context.Context) (bool, error) {
		node, err := n.cluster.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		return err == nil && slices.Contains(node.Status.Addresses, want), err
	})
}
