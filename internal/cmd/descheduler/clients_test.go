package descheduler

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"lifeboat.dev/lifeboat/internal/leader"
)

type grantingLock struct{ resourcelock.Interface }

func (grantingLock) Update(context.Context, resourcelock.LeaderElectionRecord) error { return nil }

func TestNothingIsWrittenWhileTheLeadersLeaseIsOverdue(t *testing.T) {
	var requests atomic.Int32
	apiServer := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer apiServer.Close()
	server := defaultServer()
	server.ClientConnection.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {Server: apiServer.URL}},
		Contexts: map[string]*clientcmdapi.Context{"test": {Cluster: "test"}}, CurrentContext: "test",
	}, server.ClientConnection.Kubeconfig); err != nil {
		t.Fatal(err)
	}
	c, err := newClients(server)
	if err != nil {
		t.Fatal(err)
	}
	clients := map[string]kubernetes.Interface{"recovery": c.recovery, "stock": kubernetes.NewForConfigOrDie(c.stock), "election": c.election}

	// The first renewal is good for an hour, the second is overdue at once, and the third is in time again.
	for _, validFor := range []time.Duration{time.Hour, -time.Second, time.Hour} {
		if err := c.guard.Track(grantingLock{}, validFor).Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "us"}); err != nil {
			t.Fatal(err)
		}
		for name, client := range clients {
			requests.Store(0)

			err := client.CoreV1().Pods("ns").Delete(t.Context(), "web", metav1.DeleteOptions{})

			want := validFor > 0 || name == "election"
			if sent := requests.Load() > 0; sent != want || errors.Is(err, leader.ErrLeaseLost) == want {
				t.Errorf("with a Lease that is good for %s, the %s client sent: %t, and got %v", validFor, name, sent, err)
			}
		}
	}
}
