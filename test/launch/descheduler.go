package launch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/test/cluster"
)

// StreamingValues are the chart's values for Flink and Spark, by their path from the repository's root.
const StreamingValues = "manifests/chart/values-streaming.yaml"

// Descheduler says how to run a descheduler. It keeps its default request limit.
type Descheduler struct {
	// Peer is the path of a program to run in place of Lifeboat's, from the repository's root.
	Peer   string
	Policy string
	// Kubeconfig is the administrator's by default.
	Kubeconfig string
	// Interval is the time between passes. Without one, the program makes one pass and exits.
	Interval time.Duration
	// Serve has it serve its metrics on loopback.
	Serve bool
	// LeaderLease, if set, turns on leader election with the Lease of this name in kube-system.
	LeaderLease string
}

// Start starts the descheduler, which ends with the cluster at the latest.
func (d Descheduler) Start(c *cluster.Cluster) (*Program, error) {
	args := []string{"--kubeconfig", cmp.Or(d.Kubeconfig, c.Kubeconfig), fmt.Sprint("--descheduling-interval=", d.Interval)}
	if d.LeaderLease != "" {
		args = append(args, "--leader-elect", "--leader-elect-resource-namespace="+metav1.NamespaceSystem, "--leader-elect-resource-name="+d.LeaderLease)
	}
	return start(c, cmp.Or(d.Peer, "bin/lifeboat-descheduler"), "--policy-config-file", []byte(d.Policy), d.Serve, args...)
}

// StreamingPolicy returns the policy that the chart makes of [StreamingValues].
// It leaves the named arguments out of every profile.
func StreamingPolicy(without ...string) (string, error) {
	root, err := cluster.Root()
	if err != nil {
		return "", err
	}
	data, err := os.ReadFile(filepath.Join(root, StreamingValues))
	if err != nil {
		return "", err
	}
	for _, argument := range without {
		line := regexp.MustCompile(`(?m)^ +` + argument + `:.*\n`)
		if !line.Match(data) {
			return "", fmt.Errorf("%s does not set %s", StreamingValues, argument)
		}
		data = line.ReplaceAll(data, nil)
	}
	var values struct {
		Policy map[string]json.RawMessage `json:"deschedulerPolicy"`
	}
	if err := yaml.Unmarshal(data, &values); err != nil {
		return "", fmt.Errorf("reading %s: %w", StreamingValues, err)
	}
	if values.Policy == nil {
		return "", fmt.Errorf("%s has no deschedulerPolicy", StreamingValues)
	}
	values.Policy["apiVersion"], values.Policy["kind"] = []byte(`"descheduler/v1alpha2"`), []byte(`"DeschedulerPolicy"`)
	policy, err := yaml.Marshal(values.Policy)
	return string(policy), err
}
