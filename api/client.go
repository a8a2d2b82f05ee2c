package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
)

// ClientOptions say how a client and its server come to trust each other.
type ClientOptions struct {
	// Token is the server's bearer token, if it has one.
	Token string
	// CAFile has the PEM certificates to trust in place of the system's.
	CAFile string
}

// Client is the Engine of a braid serve.
type Client struct {
	base  string
	token string
	http  *http.Client
}

var _ Engine = (*Client)(nil)

// NewClient returns a client of the server at http[s]://host:port, which may have
// a proxy's path after it. It does not connect yet.
func NewClient(serverURL string, options ClientOptions) (*Client, error) {
	// The URL is not repeated in these errors, since it may hold a password.
	base, err := url.Parse(serverURL)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || strings.ContainsAny(serverURL, "?#") {
		return nil, Errorf(Invalid, "a server's URL has the form http://HOST:PORT or https://HOST:PORT")
	}
	if base.User != nil {
		return nil, &Error{Kind: Invalid, Message: "a server's URL takes no user or password", Hint: "put the server's token in BRAID_TOKEN"}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if options.CAFile != "" {
		if base.Scheme != "https" {
			return nil, Errorf(Invalid, "a CA file is of use only with an https:// URL")
		}
		roots, err := loadRoots(options.CAFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &Client{
		base:  strings.TrimRight(base.String(), "/"),
		token: options.Token,
		http: &http.Client{
			Transport: transport,
			// A redirect is some proxy's, and following it could turn a POST into a GET.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

func loadRoots(file string) (*x509.CertPool, error) {
	certificates, err := os.ReadFile(file)
	if err != nil {
		return nil, Errorf(Invalid, "cannot read the CA file: %v", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, Errorf(Invalid, "the CA file %q holds no PEM certificate", file)
	}
	return roots, nil
}

// Plan implements Engine.
func (c *Client) Plan(ctx context.Context, project Project) (Plan, error) {
	return post[Plan](ctx, c, "/v1/plan", project)
}

// Apply implements Engine.
func (c *Client) Apply(ctx context.Context, project Project, approval Approval) (Plan, error) {
	return post[Plan](ctx, c, "/v1/apply", ApplyRequest{project, approval})
}

// Pipelines implements Engine.
func (c *Client) Pipelines(ctx context.Context) ([]Pipeline, error) {
	list, err := call[PipelineList](ctx, c, http.MethodGet, "/v1/pipelines")
	return list.Pipelines, err
}

// Pipeline implements Engine.
func (c *Client) Pipeline(ctx context.Context, name string) (Pipeline, error) {
	return call[Pipeline](ctx, c, http.MethodGet, pipelinePath(name))
}

// Control implements Engine.
func (c *Client) Control(ctx context.Context, name string, action Action) (Change, error) {
	switch action {
	case Drop:
		return call[Change](ctx, c, http.MethodDelete, pipelinePath(name))
	case ForceDrop:
		return call[Change](ctx, c, http.MethodDelete, pipelinePath(name)+"?force=true")
	default:
		return call[Change](ctx, c, http.MethodPost, pipelinePath(name)+"/"+segment(string(action)))
	}
}

// DeadLetters implements Engine.
func (c *Client) DeadLetters(ctx context.Context, name string, query LetterQuery) (DeadLetterList, error) {
	parameters := url.Values{"limit": {strconv.Itoa(query.Limit)}, "reason": {query.Reason}, "before": {query.Before}}
	return call[DeadLetterList](ctx, c, http.MethodGet, pipelinePath(name)+"/dead-letters?"+parameters.Encode())
}

// DeadLetterGroups implements Engine.
func (c *Client) DeadLetterGroups(ctx context.Context, name string) (LetterGroups, error) {
	return call[LetterGroups](ctx, c, http.MethodGet, pipelinePath(name)+"/dead-letters/groups")
}

// Catalog implements Engine.
func (c *Client) Catalog(ctx context.Context) (Catalog, error) {
	return call[Catalog](ctx, c, http.MethodGet, "/v1/catalog")
}

// Topics implements Engine.
func (c *Client) Topics(ctx context.Context, connection string) ([]Topic, error) {
	list, err := call[TopicList](ctx, c, http.MethodGet, connectionPath(connection)+"/topics")
	return list.Topics, err
}

// Sample implements Engine.
func (c *Client) Sample(ctx context.Context, connection, topic string, limit int) ([]Record, error) {
	path := connectionPath(connection) + "/topics/" + segment(topic) + "/sample?limit=" + strconv.Itoa(limit)
	list, err := call[RecordList](ctx, c, http.MethodGet, path)
	return list.Records, err
}

// Tables implements Engine.
func (c *Client) Tables(ctx context.Context, connection string) ([]Table, error) {
	list, err := call[TableList](ctx, c, http.MethodGet, connectionPath(connection)+"/tables")
	return list.Tables, err
}

// BackupType is the media type of a backup.
const BackupType = "application/x-tar"

// Backup implements Engine.
func (c *Client) Backup(ctx context.Context, to io.Writer) error {
	body, err := c.send(ctx, http.MethodGet, "/v1/backup", "", "", BackupType)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(to, replyReader{ctx, c, body})
	return err
}

// replyReader tells a reply that breaks off from a failure to write it somewhere.
type replyReader struct {
	ctx    context.Context
	client *Client
	body   io.Reader
}

func (r replyReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.client.brokeOff(r.ctx, err)
	}
	return n, err
}

func pipelinePath(name string) string   { return "/v1/pipelines/" + segment(name) }
func connectionPath(name string) string { return "/v1/connections/" + segment(name) }

// segment escapes dots too, so that ".." is a name like any other.
func segment(name string) string { return strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }

func call[Reply any](ctx context.Context, c *Client, method, path string) (Reply, error) {
	return exchange[Reply](ctx, c, method, path, "")
}

func post[Reply any](ctx context.Context, c *Client, path string, request any) (none Reply, _ error) {
	text, err := json.Marshal(request)
	if err != nil {
		return none, err
	}
	return exchange[Reply](ctx, c, http.MethodPost, path, string(text))
}

const jsonType = "application/json"

func exchange[Reply any](ctx context.Context, c *Client, method, path, request string) (Reply, error) {
	var reply, none Reply
	body, err := c.send(ctx, method, path, request, jsonType, jsonType)
	if err != nil {
		return none, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&reply); err != nil {
		return none, c.brokeOff(ctx, err)
	}
	return reply, nil
}

// send returns the body of a successful reply of the given media type.
func (c *Client) send(ctx context.Context, method, path, body, bodyType, accept string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	if body != "" {
		request.Header.Set("Content-Type", bodyType)
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	if response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), accept) {
		return response.Body, nil
	}
	defer response.Body.Close()
	const longestError = 4 << 20
	var refusal Error
	if json.NewDecoder(io.LimitReader(response.Body, longestError)).Decode(&refusal) == nil && refusal.Kind != "" {
		return nil, &refusal
	}
	return nil, &Error{
		Kind:    Unavailable,
		Message: fmt.Sprintf("%s answered with status %d, and not as braid does", c.base, response.StatusCode),
		Hint:    "check the URL, its http:// or https://, and any proxy on the way",
	}
}

func (c *Client) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	hint := "check that braid serve is running there"
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		hint = "give the CA file that signed the server's certificate"
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return &Error{Kind: Unavailable, Message: fmt.Sprintf("no answer from %s: %v", c.base, err), Hint: hint}
}

func (c *Client) brokeOff(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return Errorf(Unavailable, "the reply from %s broke off before its end: %v", c.base, err)
}
