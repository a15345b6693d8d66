package check

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery/fake"
	clienttesting "k8s.io/client-go/testing"

	"lifeboat.dev/lifeboat/pkg/plugins/notreadynodes"
)

func TestOwnerWarnings(t *testing.T) {
	served := func() kinds {
		return servedKinds(&fake.FakeDiscovery{Fake: &clienttesting.Fake{Resources: []*metav1.APIResourceList{
			{GroupVersion: "example.com/v1", APIResources: []metav1.APIResource{{Kind: "Database"}}},
		}}})
	}
	for name, tc := range map[string]struct {
		owners, extra []string
		known         func() kinds
		want          string
	}{
		"an added kind":                     {nil, []string{"RayCluster.ray.io", "StatefulSet.apps"}, wellKnownKinds, ""},
		"a narrower list":                   {[]string{"ReplicaSet.apps"}, []string{"RayCluster.ray.io"}, wellKnownKinds, ""},
		"a list that displaces the default": {[]string{"RayCluster.ray.io"}, nil, wellKnownKinds, "ReplicaSet.apps Deployment.apps"},
		"a missing group":                   {nil, []string{"RayCluster"}, wellKnownKinds, "write RayCluster.ray.io"},
		"the wrong letter case":             {nil, []string{"Statefulset.apps"}, wellKnownKinds, "write StatefulSet.apps"},
		"a misspelt kind":                   {nil, []string{"RayClustr.ray.io"}, wellKnownKinds, "not an owner that Lifeboat knows"},
		"an unknown group with no cluster":  {nil, []string{"Databse.example.com"}, wellKnownKinds, ""},
		"a kind that the cluster lacks":     {nil, []string{"Databse.example.com"}, served, "not served"},
		"a kind that the cluster serves":    {nil, []string{"Database.example.com"}, served, ""},
	} {
		t.Run(name, func(t *testing.T) {
			got := strings.Join(ownerWarnings(&notreadynodes.Args{ReplaceableOwners: tc.owners, ExtraReplaceableOwners: tc.extra}, tc.known), "\n")
			if !strings.Contains(got, tc.want) || tc.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
