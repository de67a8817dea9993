#pragma once

// The options of `gsyn convert` for a NIR file. They are inline, since CLI11 is slow to compile in a second file.

#include "frontends/nir/assumptions.hpp"
#include "frontends/nir/import.hpp"
#include "interfaces/cli/option_check.hpp"

namespace gsyn {

inline void add_import_options(CLI::App& command, nir::ImportOptions& import) {
  const std::string group = "For reading a NIR file";
  const std::vector<std::string> libraries = names_of(nir::libraries());
  command
      .add_option_function<std::string>(
          "--from", [&import](const std::string& text) { import.from = text; },
          "The library that wrote it, which sets the step and the rules below: " + format_choices(libraries))
      ->type_name("LIBRARY")
      ->check(follows(Key::choice("", "", libraries)))
      ->group(group);
  command
      .add_option_function<std::string>(
          "--dt", [&import](const std::string& text) { import.dt = Value::scalar(text).number(); },
          "The length of a step, in the unit of the file's time constants; also for writing one")
      ->type_name("TIME")
      ->check(follows(Key::number("", "").positive()))
      ->group(group);
  command
      .add_option("--input", import.inputs, "A .npy file of [samples, steps, …]; for several Inputs, each as NAME=FILE")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->group(group);
  command
      .add_option_function<std::string>(
          "--steps", [&import](const std::string& text) { import.steps = Value::scalar(text).integer(); },
          "The steps of a sample, for an --input of still [samples, …], or for none")
      ->type_name("N")
      ->check(follows(Key::integer("", "", 1)))
      ->group(group);
  for (const nir::Question& question : nir::questions()) {
    const std::vector<std::string> answers = names_of(question.answers);
    command
        .add_option_function<std::string>(
            "--" + question.name, [&](const std::string& text) { import.answers[question.name] = text; },
            question.topic + ": " + format_choices(answers))
        ->type_name("NAME")
        ->check(follows(Key::choice("", "", answers)))
        ->group(group);
  }
}

}  // namespace gsyn
