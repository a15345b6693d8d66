package nodehealth

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	probeTimeout = time.Second
	kubeletPort  = 10250
)

// Probe reports whether a node's machine may be alive. It opens one TCP connection to the
// kubelet's port and sends nothing. Accepted or refused, the machine has answered.
func Probe(ctx context.Context, node *corev1.Node) (alive bool) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for _, endpoint := range kubeletEndpoints(node) {
		connection, err := (&net.Dialer{}).DialContext(ctx, "tcp", endpoint.String())
		switch {
		case err == nil:
			_ = connection.Close() // Nothing was written.
			return true
		case isAny(err, syscall.ENETUNREACH, syscall.EADDRNOTAVAIL, syscall.EAFNOSUPPORT):
			// This pod may have only the other IP family.
		case isAny(err, syscall.ECONNREFUSED, syscall.ECONNRESET):
			return true
		default:
			// No answer shows nothing if this process had no socket to ask with, or was paused.
			return isAny(err, syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS) || time.Since(began) > 2*probeTimeout
		}
	}
	return false
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// kubeletEndpoints has the internal addresses first. A kubelet writes its own addresses,
// so names are left out, and so are addresses that cannot be a machine's, such as link-local ones.
func kubeletEndpoints(node *corev1.Node) (endpoints []netip.AddrPort) {
	port := uint16(cmp.Or(node.Status.DaemonEndpoints.KubeletEndpoint.Port, kubeletPort))
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == kind && (ip.IsGlobalUnicast() || ip.IsLoopback()) {
				endpoints = append(endpoints, netip.AddrPortFrom(ip, port))
			}
		}
	}
	return endpoints
}
