package profiles

import (
	"context"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
)

// evictionCall passes through upstream's evictor what it has no place for.
type evictionCall struct {
	uid types.UID
	err error
}

type evictionCallKey struct{}

// evictionClient is a client whose evictions are bound to a UID and are tried
// once: to honour a Retry-After would hold the evictor's lock. In a dry run it
// sends none, as the evictor's own switch only changes its log line.
type evictionClient struct {
	kubernetes.Interface
	dryRun bool
}

func (c evictionClient) PolicyV1() policyclient.PolicyV1Interface {
	return policyClient{PolicyV1Interface: c.Interface.PolicyV1(), dryRun: c.dryRun}
}

type policyClient struct {
	policyclient.PolicyV1Interface
	dryRun bool
}

func (c policyClient) Evictions(string) policyclient.EvictionInterface { return c }

func (c policyClient) Evict(ctx context.Context, eviction *policyv1.Eviction) error {
	if c.dryRun {
		return nil
	}
	call := ctx.Value(evictionCallKey{}).(*evictionCall)
	eviction.DeleteOptions.Preconditions = metav1.NewUIDPreconditions(string(call.uid))
	call.err = c.RESTClient().Post().
		AbsPath("/api/v1").Namespace(eviction.Namespace).Resource("pods").Name(eviction.Name).SubResource("eviction").
		Body(eviction).MaxRetries(0).Do(ctx).Error()
	return call.err
}
