// Package protobuf reads Protocol Buffers messages, as JSON text or straight into a direct.Row.
//
// protocompile turns .proto sources into descriptors. Those become tables by field
// number, from which a record's bytes are read without building a message.
package protobuf

import (
	"bytes"
	"context"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// builtin declares what a registry knows without a reference, beside google/protobuf.
//
//go:embed builtin
var builtin embed.FS

const (
	maxSourceSize = 16 << 20
	maxFoldersUp  = 8
)

// Compile reads the .proto file at path, and chooses a message of it by its full or
// short name, which may be empty if there is only one. An import is looked for beside
// the file, and then from the folders above it.
func Compile(open func(path string) (io.ReadCloser, error), path, message string) (*Schema, error) {
	read := func(path string) ([]byte, error) {
		file, err := open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source, err := io.ReadAll(io.LimitReader(file, maxSourceSize+1))
		if len(source) > maxSourceSize {
			return nil, fmt.Errorf("%s is larger than %d MiB", path, maxSourceSize>>20)
		}
		return source, err
	}
	main, err := read(path)
	if err != nil {
		return nil, err
	}
	s, err := compile(path, func(name string) ([]byte, error) {
		if name == path {
			return main, nil
		}
		for up := range maxFoldersUp + 1 {
			if source, err := read(filepath.Join(filepath.Dir(path), strings.Repeat("../", up), name)); err == nil {
				return source, nil
			}
		}
		return nil, fmt.Errorf("cannot read the import %q: put it beside the file, or under a folder above it", name)
	})
	if err != nil {
		return nil, err
	}
	s.chosen, err = s.find(message)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return s, nil
}

// CompileRegistered reads a schema from a registry. imports has its references, and
// theirs, by the name that imports each. Every record says which message it is.
func CompileRegistered(text string, imports map[string]string) (*Schema, error) {
	const main = "(schema)"
	return compile(main, func(name string) ([]byte, error) {
		if name == main {
			return []byte(text), nil
		}
		if source, ok := imports[name]; ok {
			return []byte(source), nil
		}
		return nil, fmt.Errorf("it imports %q, which is not among its references", name)
	})
}

func compile(main string, source func(name string) ([]byte, error)) (*Schema, error) {
	l := &loader{source: source, entries: map[protoreflect.FullName]bool{}}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(l), MaxParallelism: 1}
	files, err := compiler.Compile(context.Background(), main)
	if err != nil {
		return nil, err
	}
	t := tables{messages: map[protoreflect.FullName]*message{}, entries: l.entries}
	s := &Schema{top: t.numbered(files[0].Messages())}
	if len(s.top) == 0 {
		return nil, errors.New(main + " declares no message")
	}
	return s, nil
}

// loader hands the compiler its files.
type loader struct {
	source func(name string) ([]byte, error)

	mutex sync.Mutex
	// entries has the messages that are written out as a map's entries.
	entries map[protoreflect.FullName]bool
}

// FindFileByPath implements protocompile.Resolver.
func (l *loader) FindFileByPath(name string) (found protocompile.SearchResult, err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	source, err := l.source(name)
	if err != nil {
		var missing error
		source, missing = fs.ReadFile(builtin, "builtin/"+name)
		if missing != nil {
			return found, err
		}
	}
	// Some clients register a descriptor in base64, and not every registry makes text of it.
	if encoded, err := base64.StdEncoding.AppendDecode(nil, source); err == nil && len(encoded) > 0 {
		file := new(descriptorpb.FileDescriptorProto)
		if proto.Unmarshal(encoded, file) == nil {
			file.Name = &name
			l.takeEntries(protoreflect.FullName(file.GetPackage()), file.MessageType)
			return protocompile.SearchResult{Proto: file}, nil
		}
	}
	problems := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, bytes.NewReader(source), problems)
	if err != nil {
		return found, err
	}
	// Confluent's registry spells out a map's entry, with an option that sources may not have.
	validate := !bytes.Contains(source, []byte("map_entry"))
	found.ParseResult, err = parser.ResultFromAST(tree, validate, problems)
	if err != nil {
		return found, err
	}
	file := found.ParseResult.FileDescriptorProto()
	l.takeSpelledEntries(protoreflect.FullName(file.GetPackage()), file.MessageType)
	return found, nil
}

// takeEntries notes the map entries of a descriptor.
func (l *loader) takeEntries(scope protoreflect.FullName, messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		name := scope.Append(protoreflect.Name(m.GetName()))
		l.entries[name] = m.GetOptions().GetMapEntry()
		l.takeEntries(name, m.NestedType)
	}
}

// takeSpelledEntries notes the messages with "option map_entry", and removes the option.
func (l *loader) takeSpelledEntries(scope protoreflect.FullName, messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		name := scope.Append(protoreflect.Name(m.GetName()))
		if m.Options != nil {
			m.Options.UninterpretedOption = slices.DeleteFunc(m.Options.UninterpretedOption, func(o *descriptorpb.UninterpretedOption) bool {
				if o.Name[0].GetNamePart() != "map_entry" {
					return false
				}
				l.entries[name] = o.GetIdentifierValue() == "true"
				return true
			})
		}
		l.takeSpelledEntries(name, m.NestedType)
	}
}

// find gives the message of a name, or the only one. Its error follows the file's name.
func (s *Schema) find(name string) (*message, error) {
	var all, matches []*message
	var visit func([]*message)
	visit = func(messages []*message) {
		for _, m := range messages {
			all = append(all, m)
			visit(m.nested)
		}
	}
	visit(s.top)
	name = strings.TrimPrefix(name, ".")
	for _, m := range all {
		if m.name == name {
			return m, nil
		}
		if strings.HasSuffix(m.name, "."+name) {
			matches = append(matches, m)
		}
	}
	switch {
	case name == "" && len(s.top) == 1:
		return s.top[0], nil
	case name == "":
		return nil, fmt.Errorf("has several messages: choose one of %s", names(s.top))
	case len(matches) == 0:
		return nil, fmt.Errorf("has no message %q: choose one of %s", name, names(all))
	case len(matches) > 1:
		return nil, fmt.Errorf("has several messages named %q: choose one of %s", name, names(matches))
	}
	return matches[0], nil
}

func names(messages []*message) string {
	list := make([]string, len(messages))
	for i, m := range messages {
		list[i] = m.name
	}
	return strings.Join(list, ", ")
}
