package main

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"lifeboat.dev/lifeboat/test/cluster"
)

const kueueNamespace = "kueue-system"

// certificate serves all webhooks, and is its own authority.
type certificate struct {
	pem []byte
	// dir has tls.crt and tls.key.
	dir string
}

// newCertificate also stores it as Kueue's. With its own rotation off, Kueue would read a fixed
// path under /etc. So that stays on, and finds a certificate that it has no reason to replace.
func newCertificate(ctx context.Context, c *cluster.Cluster) (certificate, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return certificate{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "kueue-ca"},
		DNSNames:              []string{"kueue-ca", "kueue-webhook-service." + kueueNamespace + ".svc"},
		IPAddresses:           []net.IP{net.ParseIP(loopback)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return certificate{}, err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
	err = errors.Join(
		os.WriteFile(filepath.Join(c.Dir, corev1.TLSCertKey), certPEM, 0o600),
		os.WriteFile(filepath.Join(c.Dir, corev1.TLSPrivateKeyKey), keyPEM, 0o600),
		c.CreateNamespace(ctx, kueueNamespace))
	if err != nil {
		return certificate{}, err
	}
	_, err = c.Client.CoreV1().Secrets(kueueNamespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "kueue-webhook-server-cert"},
		Data:       map[string][]byte{"ca.crt": certPEM, "ca.key": keyPEM, corev1.TLSCertKey: certPEM, corev1.TLSPrivateKeyKey: keyPEM},
	}, metav1.CreateOptions{})
	return certificate{pem: certPEM, dir: c.Dir}, err
}
