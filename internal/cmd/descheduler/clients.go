package descheduler

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
	"sigs.k8s.io/descheduler/cmd/descheduler/app/options"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/leader"
	"lifeboat.dev/lifeboat/internal/version"
)

// clients are the descheduler's ways to the API server.
type clients struct {
	// guard stops all clients but election once the leader's Lease may be lost.
	guard *leader.Guard
	// stock is the configuration for the stock plugins.
	stock *rest.Config
	// limiter bounds the requests of the controller and the stock plugins together.
	limiter flowcontrol.RateLimiter
	// recovery leaves the rate limit and the retries to apicall.
	recovery kubernetes.Interface
	// election gives up soon and has no rate limit, so that a busy controller cannot cost the leader its lease.
	election kubernetes.Interface
}

func newClients(server *options.DeschedulerServer) (*clients, error) {
	config, err := restConfig(cmp.Or(server.ClientConnection.Kubeconfig, server.KubeconfigFile))
	if err != nil {
		return nil, err
	}
	if err := giveUpOnDeadConnections(); err != nil {
		return nil, err
	}
	config.QPS, config.UserAgent = -1, name+"/"+version.Lifeboat
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if server.DryRun {
		config.Wrap(readOnly)
	}
	c := &clients{
		guard:   leader.NewGuard(clock.RealClock{}),
		limiter: flowcontrol.NewTokenBucketRateLimiter(server.ClientConnection.QPS, int(server.ClientConnection.Burst)),
	}
	election := rest.CopyConfig(config)
	election.Timeout = 4 * time.Second

	config.Dial = c.guard.Dial
	c.stock = rest.CopyConfig(config)
	c.stock.RateLimiter = c.limiter
	recovery := rest.CopyConfig(config)
	recovery.Wrap(apicall.WithoutRetries)
	if c.recovery, err = kubernetes.NewForConfig(recovery); err != nil {
		return nil, err
	}
	c.election, err = kubernetes.NewForConfig(election)
	return c, err
}

// giveUpOnDeadConnections has the clients leave an API server that died with the nodes within 5 s, well before the
// leader would lose its lease. client-go waits 45 s, and takes other times only from the environment.
func giveUpOnDeadConnections() (err error) {
	for name, seconds := range map[string]string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "2", "HTTP2_PING_TIMEOUT_SECONDS": "3"} {
		if _, given := os.LookupEnv(name); !given {
			err = errors.Join(err, os.Setenv(name, seconds))
		}
	}
	return err
}

// restConfig never falls back on $KUBECONFIG or ~/.kube/config: a program that
// deletes pods has to be told which cluster.
func restConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("outside a cluster, --kubeconfig is required: %w", err)
		}
		return config, nil
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading --kubeconfig: %w", err)
	}
	return config, nil
}

// readOnly keeps a dry run's promise whatever a plugin tries.
func readOnly(next http.RoundTripper) http.RoundTripper {
	return apicall.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
		if request.Method != http.MethodGet {
			return nil, fmt.Errorf("a dry run sends no %s", request.Method)
		}
		return next.RoundTrip(request)
	})
}
