// Package quotaclient is a typed client for the few calls that Lifeboat makes on SchedulingQuotas.
package quotaclient

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// Resource is the plural name of SchedulingQuota.
const Resource = "schedulingquotas"

// Client reads and writes SchedulingQuotas.
type Client struct {
	rest  rest.Interface
	codec runtime.ParameterCodec
}

// New returns a client for that cluster.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.SchemeGroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{rest: client, codec: runtime.NewParameterCodec(scheme)}, nil
}

// In returns the usual verbs for one namespace, or for all.
func (c *Client) In(namespace string) *gentype.ClientWithList[*v1alpha1.SchedulingQuota, *v1alpha1.SchedulingQuotaList] {
	return gentype.NewClientWithList(Resource, c.rest, c.codec, namespace,
		func() *v1alpha1.SchedulingQuota { return &v1alpha1.SchedulingQuota{} },
		func() *v1alpha1.SchedulingQuotaList { return &v1alpha1.SchedulingQuotaList{} })
}

// List returns the quotas of all namespaces.
func (c *Client) List(ctx context.Context, options metav1.ListOptions) (*v1alpha1.SchedulingQuotaList, error) {
	return c.In(metav1.NamespaceAll).List(ctx, options)
}

// Watch watches the quotas of all namespaces.
func (c *Client) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return c.In(metav1.NamespaceAll).Watch(ctx, options)
}

// SetStatus replaces a quota's status, unless the quota has changed since it was read.
func (c *Client) SetStatus(ctx context.Context, q *v1alpha1.SchedulingQuota, status v1alpha1.SchedulingQuotaStatus) error {
	type operation struct {
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value"`
	}
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	patch, err := json.Marshal([]operation{
		{Op: "replace", Path: "/metadata/resourceVersion", Value: fmt.Appendf(nil, "%q", q.ResourceVersion)},
		{Op: "add", Path: "/status", Value: value},
	})
	if err != nil {
		return err
	}
	// The answer is not decoded: the watch delivers the same object.
	return c.rest.Patch(types.JSONPatchType).Namespace(q.Namespace).Resource(Resource).Name(q.Name).SubResource("status").Body(patch).Do(ctx).Error()
}

// Explain says what to do about a failure to list quotas.
func Explain(err error) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the SchedulingQuota CRD is not installed; run: kubectl apply -f manifests/crd/lifeboat.dev_schedulingquotas.yaml (%w)", err)
	}
	return fmt.Errorf("listing SchedulingQuotas: %w", err)
}
