package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// credentialTimeout bounds the getting of a token or of AWS credentials.
const credentialTimeout = 10 * time.Second

func (s Security) oauth() (sasl.Mechanism, error) {
	if s.Token != "" {
		return oauth.Auth{Token: strings.TrimSpace(s.Token)}.AsMechanism(), s.expect([]string{"oauth_token"})
	}
	if s.TokenURL == "" {
		return nil, errors.New("sasl_mechanism = 'oauthbearer' needs oauth_token, or oauth_token_url with oauth_client_id and oauth_client_secret")
	}
	if err := s.expect([]string{"oauth_token_url", "oauth_client_id", "oauth_client_secret"}, "oauth_scope"); err != nil {
		return nil, err
	}
	if u, err := url.Parse(s.TokenURL); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("oauth_token_url is not an https:// or http:// address")
	}

	grant := clientcredentials.Config{TokenURL: s.TokenURL, ClientID: s.ClientID, ClientSecret: s.ClientSecret, Scopes: strings.Fields(s.Scope)}
	tokens := grant.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, s.tokenClient()))
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		token, err := tokens.Token()
		if err != nil {
			return oauth.Auth{}, tokenFailure(err)
		}
		return oauth.Auth{Token: token.AccessToken}, nil
	}), nil
}

// tokenClient trusts the system's authorities as well as the connection's own, since
// a private cluster often has a public identity provider.
func (s Security) tokenClient() *http.Client {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(s.CA))
	return &http.Client{
		Timeout:   credentialTimeout / 2, // the secret is tried in a header and then in the body
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
		// A redirect would carry the secret to an address that nobody named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// tokenErrors are those of RFC 6749. Anything else in a reply might repeat the secret.
var tokenErrors = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}

func tokenFailure(err error) error {
	if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := reply.Response.StatusCode
		answer := fmt.Sprintf("oauth_token_url answers HTTP %d", status)
		if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			return errors.New(answer)
		}
		if slices.Contains(tokenErrors, reply.ErrorCode) {
			answer += " " + reply.ErrorCode
		}
		return deny("%s; check it, oauth_client_id, oauth_client_secret and oauth_scope", answer)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return denial("the certificate of oauth_token_url is not trusted; add its authority to tls_ca")
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		if errors.Is(err, http.ErrSchemeMismatch) {
			return denial("oauth_token_url begins with https://, but its server does not speak TLS")
		}
		if _, ok := errors.AsType[*net.OpError](err); ok || timedOut(err) {
			return errors.New("oauth_token_url: " + shortReason(request.Err))
		}
		return errors.New("oauth_token_url gives no HTTP reply")
	}
	if strings.HasPrefix(err.Error(), "oauth2: cannot fetch token") { // the library keeps no cause
		return errors.New("the reply of oauth_token_url was cut short")
	}
	return denial("the reply of oauth_token_url holds no access token; check that it is the provider's token endpoint")
}
