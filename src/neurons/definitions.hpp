#pragma once

#include <string>
#include <vector>

namespace gsyn::equations {

struct Definition {
  std::string name;
  std::string text;
  bool is_seldom_slow = false;  ///< so that its forms with low parts are not worth building ahead of time
};

/// What varies within definitions. A form has a text for <name>, and may have a second one for <name 2>.
struct Part {
  struct Form {
    std::string name;
    std::vector<std::string> texts;
  };

  std::string name;
  std::vector<Form> forms;

  std::vector<std::string> marks() const {
    std::vector<std::string> all{"<" + name + ">", "<" + name + " 2>"};
    all.resize(forms.front().texts.size());
    return all;
  }
};

const std::vector<Definition>& definitions();
const std::vector<Part>& parts();

}  // namespace gsyn::equations
