package terminatingquota

import (
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/internal/strict"
)

// defaultSilentAfter is one and a half of the kubelet's intervals between renewals.
const defaultSilentAfter = 15 * time.Second

type args struct {
	metav1.TypeMeta `json:",inline"`
	// SilentAfter is a duration, or 0 with no unit.
	SilentAfter json.RawMessage `json:"silentAfter"`
}

// decodeArgs returns silentAfter. The framework's own decoder would let unknown fields pass.
func decodeArgs(object runtime.Object) (time.Duration, error) {
	if object == nil {
		return defaultSilentAfter, nil
	}
	raw, ok := object.(*runtime.Unknown)
	if !ok {
		return 0, fmt.Errorf("the arguments are a %T, not YAML or JSON", object)
	}
	data, err := yaml.YAMLToJSONStrict(raw.Raw)
	if err != nil {
		return 0, err
	}
	var decoded args
	path := field.NewPath("args")
	if err := strict.Decode(data, &decoded, path); err != nil {
		return 0, err
	}
	switch string(decoded.SilentAfter) {
	case "", "null":
		return defaultSilentAfter, nil
	case "0":
		return 0, nil
	}
	var silentAfter metav1.Duration
	err = strict.Decode(decoded.SilentAfter, &silentAfter, path.Child("silentAfter"))
	return silentAfter.Duration, err
}
