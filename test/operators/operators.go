package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/test/cluster"
)

const loopback = "127.0.0.1"

type operator struct {
	// name is that of its program in .cache/bin.
	name string
	// module is required by the go.mod in the directory pinnedIn.
	module, pinnedIn string
	// kustomization is a directory of the module.
	kustomization string
	args          []string
	// config has changes to the configuration file that it ships.
	config map[string]any
}

var noRotation = map[string]any{"internalCertManagement": map[string]any{"enable": false}}

var operators = []operator{
	{
		name: "kuberay", module: "github.com/ray-project/kuberay/ray-operator", pinnedIn: "hack/operators", kustomization: "config/crd",
		args: []string{"--enable-leader-election=false", "--metrics-addr=0"},
	},
	{name: "jobset", module: "sigs.k8s.io/jobset", pinnedIn: "hack/operators", kustomization: "config/default", config: noRotation},
	{name: "lws", module: "sigs.k8s.io/lws", pinnedIn: "hack/operators", kustomization: "config/default", config: noRotation},
	{
		name: "kueue", module: "sigs.k8s.io/kueue", pinnedIn: "hack/operators/kueue", kustomization: "config/default",
		// The visibility server cannot be kept to loopback.
		args: []string{"--feature-gates=FailureRecoveryPolicy=true,VisibilityOnDemand=false"},
	},
}

// startOperators starts Kueue last, as it looks for the kinds of the others.
func (b *testbed) startOperators(ctx context.Context) error {
	serving, err := newCertificate(ctx, b.Cluster)
	if err != nil {
		return err
	}
	for _, o := range operators {
		log.Print("starting ", o.name)
		if err := b.startOperator(ctx, o, serving); err != nil {
			return fmt.Errorf("starting %s: %w", o.name, err)
		}
	}
	return nil
}

// startOperator installs the operator's own CRDs and webhooks, and runs it as a local process.
func (b *testbed) startOperator(ctx context.Context, o operator, serving certificate) error {
	root, rootErr := cluster.Root()
	webhookPort, webhookErr := cluster.FreePort()
	healthPort, healthErr := cluster.FreePort()
	if err := errors.Join(rootErr, webhookErr, healthErr); err != nil {
		return err
	}
	source, err := b.findModule(ctx, filepath.Join(root, o.pinnedIn), o.module)
	if err != nil {
		return err
	}
	b.versions[o.name] = source.Version
	manifest, err := b.Kubectl(ctx, "kustomize", filepath.Join(source.Dir, o.kustomization))
	if err != nil {
		return err
	}
	objects, err := decodeObjects(manifest)
	if err != nil {
		return err
	}

	health := fmt.Sprint(loopback, ":", healthPort)
	addressArg := "--health-probe-bind-address=" + health
	for _, object := range objects {
		switch object.GetKind() {
		case "CustomResourceDefinition", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
			redirectWebhooks(object, webhookPort, serving)
			err = b.objects.create(ctx, "", object)
		case "ConfigMap":
			var path string
			path, err = b.writeConfig(object, o.config, map[string]any{
				"health":         map[string]any{"healthProbeBindAddress": health},
				"metrics":        map[string]any{"bindAddress": "0"},
				"webhook":        map[string]any{"host": loopback, "port": webhookPort, "certDir": serving.dir},
				"leaderElection": map[string]any{"leaderElect": false},
			})
			addressArg = "--config=" + path
		}
		if err != nil {
			return err
		}
	}
	if err := b.WaitForCRDs(ctx); err != nil {
		return err
	}

	process, err := b.Exec(cluster.Command{
		Path: filepath.Join(root, ".cache", "bin", o.name), Args: slices.Concat(o.args, []string{addressArg}),
		Env: []string{"KUBECONFIG=" + b.Kubeconfig}, Dir: b.Dir,
	})
	if err != nil {
		return err
	}
	b.programs[o.name] = process
	return process.WaitUntil(ctx, o.name+" to be ready", func(ctx context.Context) (bool, error) { return isReady(ctx, health) })
}

type module struct{ Version, Dir string }

// findModule returns the version that the go.mod in dir pins, and where its files are.
func (b *testbed) findModule(ctx context.Context, dir, path string) (module, error) {
	var found module
	process, err := b.Exec(cluster.Command{Path: "go", Args: []string{"list", "-m", "-json", path}, Dir: dir})
	if err != nil {
		return found, err
	}
	output, err := process.Result(ctx)
	if err != nil {
		return found, err
	}
	err = json.Unmarshal([]byte(output), &found)
	return found, err
}

// redirectWebhooks replaces each reference to the operator's Service with its port on loopback.
func redirectWebhooks(object *unstructured.Unstructured, port int, serving certificate) {
	for _, webhook := range findMaps(object.Object, "clientConfig", "service") {
		path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
		webhook["clientConfig"] = map[string]any{
			"url":      fmt.Sprintf("https://%s:%d%s", loopback, port, path),
			"caBundle": base64.StdEncoding.EncodeToString(serving.pem),
		}
	}
}

// writeConfig writes the configuration in an operator's ConfigMap to a file, with some sections replaced.
func (b *testbed) writeConfig(configMap *unstructured.Unstructured, changes ...map[string]any) (string, error) {
	const file = "controller_manager_config.yaml"
	shipped, _, _ := unstructured.NestedString(configMap.Object, "data", file)
	config := map[string]any{}
	if err := yaml.Unmarshal([]byte(shipped), &config); err != nil {
		return "", err
	}
	for _, sections := range changes {
		maps.Copy(config, sections)
	}
	data, err := yaml.Marshal(config)
	if err != nil {
		return "", err
	}
	return b.WriteFile(file, data)
}

func isReady(ctx context.Context, address string) (bool, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err != nil {
		return false, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err
	}
	return response.StatusCode == http.StatusOK, response.Body.Close()
}
