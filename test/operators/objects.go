package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"lifeboat.dev/lifeboat/test/cluster"
)

// objectClient creates objects of any kind, so that no operator is a dependency of Lifeboat's module.
type objectClient struct {
	dynamic.Interface
	mapper meta.ResettableRESTMapper
}

func newObjectClient(c *cluster.Cluster) (*objectClient, error) {
	client, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	return &objectClient{Interface: client, mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Client.Discovery()))}, nil
}

// create ignores the namespace for a kind that has none. It tries again while a
// new kind is not yet served, or its webhook does not yet answer.
func (c *objectClient) create(ctx context.Context, namespace string, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	return cluster.Await(ctx, fmt.Sprintf("%s %s to be accepted", kind.Kind, object.GetName()), func(ctx context.Context) (bool, error) {
		mapping, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			c.mapper.Reset()
			return false, err
		}
		if mapping.Scope.Name() == meta.RESTScopeNameRoot {
			namespace = metav1.NamespaceNone
		}
		_, err = c.Resource(mapping.Resource).Namespace(namespace).Create(ctx, object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		return true, err
	})
}

func decodeObjects(manifest string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}

// findMaps returns the maps within a value that have a field at this path. It does not look inside those.
func findMaps(value any, path ...string) []map[string]any {
	var found []map[string]any
	switch value := value.(type) {
	case map[string]any:
		if _, has, _ := unstructured.NestedFieldNoCopy(value, path...); has {
			return []map[string]any{value}
		}
		for _, child := range value {
			found = append(found, findMaps(child, path...)...)
		}
	case []any:
		for _, child := range value {
			found = append(found, findMaps(child, path...)...)
		}
	}
	return found
}
