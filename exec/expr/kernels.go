package expr

import (
	"bytes"
	"math"
	"net/netip"

	"braid/planner/plan"
)

// builder makes the kernel of a node whose arguments are compiled.
type builder func(n *node) (kernel, error)

// kernels has every operation that the planner writes. The functions that make its builders are
// marked noinline, since the compiler inlines nothing into the closures of an inlined function.
var kernels = map[plan.Op]builder{
	"and": batchwise(connective(0)), "or": batchwise(connective(1)), "not": batchwise(not),
	"is null": batchwise(isNull), "is true": batchwise(isTruth(1)), "is false": batchwise(isTruth(0)),

	"=": batchwise(comparison(0, 1, 0)), "<>": batchwise(comparison(1, 0, 1)),
	"<": batchwise(comparison(1, 0, 0)), "<=": batchwise(comparison(1, 1, 0)),
	">": batchwise(comparison(0, 0, 1)), ">=": batchwise(comparison(0, 1, 1)),
	"is distinct from": batchwise(distinct), "between": batchwise(between), "in": batchwise(in),

	"case": batchwise(caseWhen), "coalesce": batchwise(coalesce), "nullif": batchwise(nullIf),
	"least": batchwise(extreme(-1)), "greatest": batchwise(extreme(1)),

	plan.OpCast: rowwise(cast), plan.OpTryCast: forgiving(rowwise(cast)),
	plan.OpNumberKey: rowwise(numberKey), plan.OpUnhex: rowwise(fromHex), plan.OpBranchRow: rowwise(branchRow),

	"+": rowwise(arithmetic(add)), "-": rowwise(arithmetic(subtract)), "*": rowwise(arithmetic(multiply)),
	"/": rowwise(arithmetic(divide)), "%": rowwise(arithmetic(remainder)), "int_div": rowwise(arithmetic(quotient)),
	"negate": rowwise(changeSign(true)), "abs": rowwise(changeSign(false)),
	"round": rowwise(round(halfAway)), "floor": rowwise(round(down)), "ceil": rowwise(round(up)), "trunc": rowwise(round(towardZero)),

	"lower": rowwise(transform(appendLower)), "upper": rowwise(transform(appendUpper)),
	"trim": rowwise(trim(bytes.Trim)), "ltrim": rowwise(trim(bytes.TrimLeft)), "rtrim": rowwise(trim(bytes.TrimRight)),
	"length": rowwise(length), "octet_length": rowwise(octetLength), "position": rowwise(position),
	"substr": rowwise(substr), "split_part": rowwise(splitPart), "replace": rowwise(replace), "concat": rowwise(concat),
	"starts_with": rowwise(textTest(bytes.HasPrefix)), "ends_with": rowwise(textTest(bytes.HasSuffix)),
	"sha256": rowwise(transform(appendSHA256)), "md5": rowwise(transform(appendMD5)),

	"to_base64": rowwise(toBase64), "from_base64": rowwise(fromBase64),
	"to_hex": rowwise(toHex), "hex": rowwise(toUpperHex), "from_hex": rowwise(fromHex),

	"element": accessor, "->": accessor, "->>": accessor, "otel_attribute": rowwise(otelAttribute),
	"cardinality": rowwise(cardinality), "array_contains": rowwise(arraySearch), "array_join": rowwise(arrayJoin),
	"split": rowwise(split), "map_keys": rowwise(mapParts(true)), "map_values": rowwise(mapParts(false)),
	"to_json": rowwise(toJSON), "toJSONString": rowwise(toJSON), "json_normalize": rowwise(normalize),

	plan.OpArray: constructor(makeArray), plan.OpMap: constructor(makeMap), plan.OpRow: constructor(makeRow),

	"like": rowwise(like(false)), "ilike": rowwise(like(true)),
	"regexp_like": rowwise(withRegexp(regexpLike)), "regexp_extract": rowwise(withRegexp(regexpExtract)),
	"regexp_replace": rowwise(withRegexp(regexpReplace(-1))), "regexp_substr": rowwise(withRegexp(regexpSubstr)),

	"parse_logfmt": rowwise(parseLogfmt), "regexp_groups": rowwise(regexpGroups), "split_to_map": rowwise(splitToMap),
	"str_to_map": strToMap, "extractKeyValuePairs": rowwise(extractKeyValuePairs),
	"mask": mask(maskAll), "mask_left": mask(maskLeft), "mask_right": mask(maskRight),
	"mask_keep_left": mask(maskKeepLeft), "mask_keep_right": mask(maskKeepRight),

	"url_protocol": rowwise(textPart(urlProtocol)), "url_host": rowwise(textPart(urlHost)), "url_port": rowwise(urlPort),
	"url_path": rowwise(textPart(urlPath)), "url_query": rowwise(textPart(urlQuery)), "url_fragment": rowwise(textPart(urlFragment)),
	"url_parameter": rowwise(urlParameter), "url_decode": rowwise(transform(appendURLDecoded)),

	plan.OpGeoIP: geoIP, "ip_in_network": withNetwork(ipInNetwork), "network_normalize": withNetwork(networkNormalize),
	"is_ip": rowwise(isIP), "isIPv4String": isBareAddress(netip.Addr.Is4), "isIPv6String": isBareAddress(netip.Addr.Is6),
	"ip_family": withAddress(ipFamily), "ip_is_private": withAddress(ipIsPrivate), "ip_normalize": withAddress(appendAddress),
	"ip_trunc": withAddress(ipTrunc), "ip_network": withAddress(ipNetwork),
	"ipv4_to_number": withAddress(ipv4ToNumber), "ipv4_from_number": rowwise(ipv4FromNumber),
	"ip_to_bytes": withAddress(ipToBytes), "ip_from_bytes": ipFromBytes(true), "IPv6NumToString": ipFromBytes(false),

	plan.OpAddInterval: withUnit(2, addInterval(1)), plan.OpSubtractInterval: withUnit(2, addInterval(-1)),
	"date_trunc": withUnit(0, dateTrunc), "date_diff": withUnit(0, dateDiff), "extract": extract,
	"to_local": rowwise(toLocal), "from_local": rowwise(fromLocal),
	"format_timestamp": withFormat(formatTime), "parse_timestamp": withFormat(parseTime),
	"try_parse_timestamp": forgiving(withFormat(parseTime)),

	"timestampdiff": withUnit(0, elapsed(true)), "age": withUnit(0, elapsed(false)), "toStartOfInterval": withUnit(2, startOfInterval),
	"parseDateTime64BestEffort": rowwise(parseBestEffort), "parseDateTime64BestEffortOrNull": forgiving(rowwise(parseBestEffort)),

	"lpad": rowwise(pad(true)), "rpad": rowwise(pad(false)), "repeat": rowwise(repeat), "concat_ws": batchwise(concatWithSeparator),
	"reverse": rowwise(transform(appendReversed)), "initcap": rowwise(transform(appendInitialCapitals)),
	"split_index": rowwise(splitIndex), "substring_index": rowwise(substringIndex), "parse_url": parseURL, "cityHash64": rowwise(cityHash),

	"array_position": rowwise(arraySearch), "hasAny": rowwise(arrayOverlap(false)), "hasAll": rowwise(arrayOverlap(true)),
	"array_distinct": rowwise(arrayDistinct), "array_concat": rowwise(arrayConcat), "arraySlice": rowwise(arraySlice),
	"regexp_extract_all": rowwise(withRegexp(regexpExtractAll)), "replaceRegexpOne": rowwise(withRegexp(regexpReplace(1))),

	"sqrt": ofDouble(math.Sqrt), "cbrt": ofDouble(math.Cbrt), "exp": ofDouble(math.Exp), "power": ofDoubles(math.Pow),
	"ln": ofDouble(math.Log), "log2": ofDouble(math.Log2), "log10": ofDouble(log10),
	"sin": ofDouble(math.Sin), "cos": ofDouble(math.Cos), "tan": ofDouble(math.Tan),
	"asin": ofDouble(math.Asin), "acos": ofDouble(math.Acos), "atan": ofDouble(math.Atan), "atan2": ofDoubles(math.Atan2),
	"bitAnd": ofBits(bitAnd), "bitOr": ofBits(bitOr), "bitXor": ofBits(bitXor),

	"to_epoch": rowwise(toEpoch(0)), "to_epoch_ms": rowwise(toEpoch(3)), "to_epoch_us": rowwise(toEpoch(6)), "to_epoch_ns": rowwise(toEpoch(9)),
	"from_epoch": rowwise(fromEpoch(0)), "from_epoch_ms": rowwise(fromEpoch(3)),
	"from_epoch_us": rowwise(fromEpoch(6)), "from_epoch_ns": rowwise(fromEpoch(9)),
}

func batchwise(build func(*node) kernel) builder {
	return func(n *node) (kernel, error) { return build(n), nil }
}

func rowwise(build func(*node) rowFunc) builder {
	return func(n *node) (kernel, error) { return n.perRow(build(n)), nil }
}

func forgiving(build builder) builder {
	return func(n *node) (kernel, error) {
		n.forgiving = true
		return build(n)
	}
}
