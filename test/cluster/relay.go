package cluster

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
)

// Relay passes bytes to the API server, as a load balancer does. Unlike a [Proxy], it leaves TLS and HTTP/2 to the two ends.
type Relay struct {
	// Kubeconfig is the administrator's, by way of the relay.
	Kubeconfig string

	mu     sync.Mutex
	behind []net.Conn
}

// StartRelay starts a Relay, which ends with the cluster.
func (c *Cluster) StartRelay() (*Relay, error) {
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address(0))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(c.lifetime, func() { _ = listener.Close() })
	for _, server := range config.Clusters {
		server.Server = "https://" + listener.Addr().String()
	}
	data, err := clientcmd.Write(*config)
	if err != nil {
		return nil, err
	}
	r := &Relay{}
	go r.serve(c.lifetime, listener, strings.TrimPrefix(c.Config.Host, "https://"))
	r.Kubeconfig, err = c.WriteFile("kubeconfig", data)
	return r, err
}

func (r *Relay) serve(ctx context.Context, listener net.Listener, apiServer string) {
	for {
		front, err := listener.Accept()
		if err != nil {
			return
		}
		context.AfterFunc(ctx, func() { _ = front.Close() })
		back, err := net.Dial("tcp", apiServer)
		if err != nil {
			continue // The client sees an API server that does not answer.
		}
		r.mu.Lock()
		r.behind = append(r.behind, back)
		r.mu.Unlock()
		go func() { _, _ = io.Copy(front, back) }()
		go func() { _, _ = io.Copy(back, front) }()
	}
}

// LoseAPIServer leaves the connections that are open without an answer, as if the API server behind them had lost power. New ones work.
func (r *Relay) LoseAPIServer() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, connection := range r.behind {
		_ = connection.Close()
	}
	r.behind = nil
}
