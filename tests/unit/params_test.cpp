#include <gmock/gmock.h>

#include "files/params/overrides.hpp"
#include "files/params/yaml.hpp"

namespace gsyn {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

Value parse(const std::string& text) { return parse_yaml(text, SourceLocation::named("m.yaml")); }

std::string canonical(const std::string& text) { return format_yaml(parse(text)); }

std::string error_of(const std::string& text) {
  try {
    parse(text);
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

std::string overridden(const std::string& text, const std::string& assignment) {
  Value root = parse(text);
  apply_override(root, assignment, SourceLocation::named("--set"));
  return format_yaml(root);
}

TEST(Scalars, NumbersAreDecimal) {
  for (const char* ten : {"10", "010", "+10", "1e1", "10.0", "1_0"}) EXPECT_EQ(Value::scalar(ten).integer(), 10) << ten;
  EXPECT_EQ(Value::scalar("08").integer(), 8);
  EXPECT_EQ(Value::scalar("9007199254740993").integer(), 9007199254740993);
  for (const char* small : {"1e-3", "1E-3", ".001", "1.e-3"}) EXPECT_EQ(Value::scalar(small).number(), 0.001) << small;
  for (const char* bad : {"", "1,5", "1 0", "0x10", "nan", "inf", ".inf", "1e999", "+-1", "_1", "1_", "2ms"}) {
    EXPECT_EQ(Value::scalar(bad).number(), std::nullopt) << bad;
  }
  EXPECT_EQ(Value::scalar("1.5").integer(), std::nullopt);
  EXPECT_EQ(Value::scalar("99999999999999999999").integer(), std::nullopt);
}

TEST(Yaml, OwnKeysAndEarlierMergesWin) {
  EXPECT_EQ(canonical("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}"),
            canonical("a: {x: 1, y: 1}\nb: {y: 2, z: 2}\nc: {y: 1, z: 2, x: 3}"));
}

TEST(Yaml, ErrorsStartWithTheirPlace) {
  EXPECT_THAT(error_of("a: 1\nb:\n  c: 1\n  c: 2"),
              StartsWith("m.yaml:4:3: the key 'c' is repeated (first on line 3)"));
  EXPECT_THAT(error_of("a: &a [1, *a]"), StartsWith("m.yaml:1:11: this alias is inside"));
  EXPECT_THAT(error_of("a: {<<: 3}"), StartsWith("m.yaml:1:9: '<<': found '3'"));
  EXPECT_THAT(error_of("a: 1\n---\nb: 2"), StartsWith("m.yaml:3:1: found a second YAML document"));
  EXPECT_THAT(error_of("a: !include b.yaml"), StartsWith("m.yaml:1:4: found the tag '!include'"));
  EXPECT_THAT(error_of("a: [1, 2"), HasSubstr("not valid YAML"));
  EXPECT_THAT(error_of(","), HasSubstr("not valid YAML"));
}

TEST(Yaml, NestingHasAnExactLimit) {
  const auto nested = [](Index depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_EQ(error_of(nested(yaml_limits::nesting)), "no error");
  EXPECT_THAT(error_of(nested(yaml_limits::nesting + 1)), HasSubstr("limit of 64 levels"));
  EXPECT_THAT(error_of("- &a " + nested(60) + "\n- [[[[*a]]]]"), HasSubstr("limit of 64 levels"));
}

TEST(Yaml, AliasesCannotExplode) {
  std::string many = "- &a0 [x, x]\n";
  for (int i = 1; i < 50; ++i) {
    many += ::testing::PrintToString(i).insert(0, "- &a").append(" [*a").append(std::to_string(i - 1));
    many += std::string(", *a").append(std::to_string(i - 1)).append("]\n");
  }
  EXPECT_THAT(error_of(many), HasSubstr("limit of 1000000 values"));
  std::string large = "- &a " + std::string(1 << 20, 'x') + "\n";
  for (int i = 0; i < 100; ++i) large += "- *a\n";
  EXPECT_THAT(error_of(large), HasSubstr("64 MiB"));
}

TEST(Overrides, ChangeCreateAndRemove) {
  EXPECT_EQ(overridden("a: {b: 1}", "a.b=[2, 3]"), canonical("a: {b: [2, 3]}"));
  EXPECT_EQ(overridden("a: 1\nb:", "b.c.d={e: x=y}"), canonical("a: 1\nb: {c: {d: {e: x=y}}}"));
  EXPECT_EQ(overridden("a: {b: 1, c: 2}", "a.b=null"), canonical("a: {c: 2}"));
  EXPECT_EQ(overridden("l: {v1.e: {t: 1}}", "l.v1.e.t=2"), canonical("l: {v1.e: {t: 2}}"));
}

TEST(Overrides, ChangeOneUseOfAnAnchor) {
  EXPECT_EQ(overridden("a: &a {t: 1}\nb: *a", "a.t=2"), canonical("a: {t: 2}\nb: {t: 1}"));
}

TEST(Overrides, MalformedOnesAreRefused) {
  for (const char* bad : {"a", "a.b=", "=1", "a..b=1", "a.b.c=1", "a.z=null", "a.b=[1"}) {
    EXPECT_THAT([bad] { overridden("a: {b: 1}", bad); }, ThrowsMessage<InputError>(StartsWith("--set: "))) << bad;
  }
}

}  // namespace
}  // namespace gsyn
