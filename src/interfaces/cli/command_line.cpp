#include "interfaces/cli/command_line.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "compute/cpu/cpu_backend.hpp"
#include "compute/ops/routes.hpp"
#include "core/text.hpp"
#include "cudakernels/cuda_backend.hpp"
#include "files/formats/home_path.hpp"
#include "files/params/key.hpp"
#include "gsyn/version.hpp"
#include "interfaces/cli/commands.hpp"
#include "interfaces/cli/import_options.hpp"
#include "interfaces/cli/option_check.hpp"
#include "interfaces/cli/report.hpp"
#include "interfaces/cli/threads.hpp"

namespace gsyn {
namespace {

void add_choice(CLI::App& command, const std::string& flag, std::string& value, const std::string& doc,
                const std::vector<std::string>& choices) {
  command.add_option(flag, value, fmt::format("{}: {} (default: {})", doc, format_choices(choices), value))
      ->type_name("NAME")
      ->check(follows(Key::choice(flag, "", choices)));
}

void add_plugin_option(CLI::App& command, ModelOptions& options) {
  command.add_option("--plugin", options.plugins, "A shared library with more types. It runs native code")
      ->type_name("FILE")
      ->check(follows(Key::text("", "", "a shared library")))
      ->allow_extra_args(false);
}

void add_model_options(CLI::App& command, ModelOptions& options, std::optional<std::string>& threads) {
  add_choice(command, "--device", options.device, "Where to run", {device_choices.begin(), device_choices.end()});
  add_choice(command, "--route", options.plan.route, "The route for every connection that has it", route_choices());
  add_choice(command, "--precision", options.precision, "The least accuracy of deliveries on the GPU",
             {precision_names.begin(), precision_names.end()});
  command.add_option("--steps", options.steps, "Steps to run, in place of simulation.steps")->type_name("N");
  command.add_option("--threads", threads, "CPU threads (default: OMP_NUM_THREADS, or every core)")
      ->type_name("N")
      ->check(follows(Key::integer("", "", 1, most_cpu_threads)));
  command
      .add_option("--split", options.split, "How MPI ranks share the work, as in batch=2,y=2,x=2 (default: by batch)")
      ->type_name("AXIS=N,...");
  command.add_option("--set", options.assignments, "Change or add a key, as in layers.conv1.tau=4; null removes one")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  add_plugin_option(command, options);
  const auto add_switch = [&command](const std::string& flag, bool& rule, const std::string& doc) {
    command
        .add_flag_callback(
            flag, [&rule] { rule = false; }, doc)
        ->disable_flag_override();
  };
  add_switch("--no-fusion", options.plan.fusion, "Run each delivery, neuron update and pooling on its own");
  add_switch("--no-pruning", options.plan.pruning, "Store every layer's activity as floats, read or not");
  add_switch("--no-held-drive", options.plan.held_drive, "Deliver a held input anew on every step");
  add_switch("--no-time-blocking", options.plan.time_blocking, "Take every layer through one step before the next");
}

std::string build_features() {
  return fmt::format("{} CUDA, {} oneDNN, {} MPI", built_with_cuda() ? "with" : "without",
                     built_with_onednn() ? "with" : "without", built_with_mpi() ? "with" : "without");
}

// CLI11 would name an unexpected argument without saying what was meant.
void reject_extras(const CLI::App& command) {
  if (command.remaining().empty()) return;
  const std::string extra = command.remaining().front();
  std::vector<std::string> names;
  if (extra.starts_with('-')) {
    for (const CLI::Option* option : command.get_options()) {
      if (!option->get_lnames().empty()) names.push_back("--" + option->get_lnames().front());
    }
  } else {
    for (const CLI::App* other : command.get_subcommands({})) names.push_back(other->get_name());
  }
  throw InputError(fmt::format("unexpected argument {}{}", quote(extra),
                               names.empty() ? "" : "; " + expected_one_of(extra.substr(0, extra.find('=')), names)));
}

}  // namespace

void run_command_line(int argc, char** argv, std::unique_ptr<World>& world) {
  CLI::App app("gsyn runs layered spiking networks from YAML files, on a GPU or on the CPU.", "gsyn");
  app.set_version_flag("--version", fmt::format("gsyn {} ({})", version, build_features()));
  app.footer("Exit status: 0 done, 2 bad input, 1 any other failure.");
  app.allow_extras()->require_subcommand(0, 1);

  ModelOptions options;
  std::optional<std::string> threads;
  options.warn = [](const std::string& warning) { std::cerr << "warning: " + warning + '\n'; };
  options.choose_threads = [&threads](Group& team) { choose_threads(threads, team); };
  std::optional<std::string> output;
  bool resume = false;
  CLI::App* demo = app.add_subcommand("demo", "Classify 1,000 images with a shipped network, and draw the report");
  CLI::App* run = app.add_subcommand("run", "Run a model");
  CLI::App* train = app.add_subcommand("train", "Train a model by surrogate gradients, as its section training says");
  for (CLI::App* command : {demo, run, train}) {
    add_model_options(*command, options, threads);
    command
        ->add_option(
            "--output", output,
            fmt::format("The folder for the results (default: {})",
                        command == demo ? "output/fashion" : "simulation.output, or output/ and the file's name"))
        ->type_name("DIR")
        ->check(follows(Key::text("", "", "a folder")));
    command->add_flag("--resume", resume, "Go on from the newest good checkpoint in that folder")
        ->disable_flag_override();
  }
  CLI::App* check = app.add_subcommand("check", "Validate a model, and print its shapes, routes, fusions and memory");
  add_model_options(*check, options, threads);
  bool loads_plugins = false;
  check->add_flag("--load-plugins", loads_plugins, "Load the plugins that the file lists, which runs their code")
      ->disable_flag_override();
  bool as_json = false;
  CLI::App* bench = app.add_subcommand("bench", "Time a model and each of its connections; it writes no files");
  add_model_options(*bench, options, threads);
  bench->add_flag("--json", as_json, "Print the figures as JSON");
  for (CLI::App* command : {run, train, check, bench}) {
    command->add_option("FILE", options.file, "The model: a YAML file, or PetaVision's .params")
        ->required()
        ->type_name("");
  }
  bool trains = false;
  for (CLI::App* command : {check, bench})
    command->add_flag("--train", trains, "Take the model as gsyn train does")->disable_flag_override();

  std::string results;
  CLI::App* report = app.add_subcommand("report", "Draw what a run recorded, as DIR/report.html");
  report->add_option("DIR", results, "The output folder of a run")->required()->type_name("");

  std::string target;
  ArrayConversion conversion;
  CLI::App* convert =
      app.add_subcommand("convert", "Turn .params into YAML, .nir into YAML and back, or .pvp into .npy and back");
  convert->add_option("FROM", options.file, "A .params, .nir, .yaml, .pvp or .npy file")->required()->type_name("");
  convert->add_option("TO", target, "A new .yaml, .nir, .npy or .pvp file")->required()->type_name("");
  convert->add_flag("--sparse", conversion.sparse, "Write activity as a sparse .pvp file")->disable_flag_override();
  convert->add_flag("--compressed", conversion.compressed, "Write each weight of a .pvp file as one byte")
      ->disable_flag_override();
  nir::ImportOptions import;
  add_import_options(*convert, import);

  std::string type;
  bool markdown = false;
  bool petavision_page = false;
  CLI::App* list = app.add_subcommand("list", "Print the registered types, or one type's keys");
  CLI::Option* type_option = list->add_option("TYPE", type, "Such as lif, conv or simulation")->type_name("");
  CLI::Option* markdown_option =
      list->add_flag("--markdown", markdown, "Print the reference page of gsyn's own keys")->excludes(type_option);
  list->add_flag("--petavision", petavision_page, "With --markdown, print the page of PetaVision's keys instead")
      ->needs(markdown_option);
  add_plugin_option(*list, options);

  bool independent = false;
  for (CLI::App* command : app.get_subcommands({})) {
    command->add_flag("--independent", independent, "Work alone, even as one of the tasks of mpirun or srun")
        ->disable_flag_override();
  }

  std::optional<std::string> mistake;
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    if (!is_later_rank()) app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    mistake = fmt::format("{}\nRun with --help for the options.", error.what());
    for (const CLI::App* command : app.get_subcommands()) independent = command->count("--independent") > 0;
  }
  // The ranks join before a mistake is reported, so that only one reports it.
  if (demo->parsed() || run->parsed() || train->parsed() || check->parsed() || bench->parsed()) {
    if (!independent) world = join_world();
  } else if (!independent && is_later_rank()) {
    if (report->parsed() || convert->parsed())
      std::cerr << "warning: this rank leaves the command to rank 0; with --independent, each rank does its own\n";
    return;
  }
  if (mistake) throw InputError(*mistake);
  reject_extras(app);
  if (app.get_subcommands().empty()) throw InputError("expected a command\n" + app.help());
  reject_extras(*app.get_subcommands().front());

  // A shell leaves ~ alone in quotes, and after an equals sign.
  for (std::string* path : {&options.file, &results, &target}) *path = expand_home(*path).string();
  options.loads_listed_plugins = !check->parsed() || loads_plugins;
  if (train->parsed() || trains) options.purpose = Purpose::train;
  if (demo->parsed()) run_demo(options, output, resume, world->ranks());
  if (run->parsed() || train->parsed()) run_model(options, output, resume, world->ranks());
  if (check->parsed()) check_model(options, world->ranks());
  if (bench->parsed()) bench_model(options, as_json, world->ranks());
  if (report->parsed()) report_run(results);
  if (convert->parsed()) convert_file(options, target, conversion, import);
  if (list->parsed() && !markdown) list_types(type, options);
  if (markdown) petavision_page ? print_petavision_reference(options) : print_reference(options);
}

}  // namespace gsyn
