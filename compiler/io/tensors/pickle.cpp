#include "compiler/io/tensors/pickle.h"

#include <charconv>
#include <unordered_map>

#include "compiler/support/input_error.h"

namespace diecast {
namespace {

using Kind = Pickled::Kind;

constexpr std::size_t kLongestText = 1024;       // anything longer is data, not a name
constexpr std::size_t kMaxObjects = 10'000'000;  // bounds the memory that a corrupt file can claim
const Pickled kNothing;

// The names are those of Python's pickletools.
// clang-format off
enum class Opcode : std::uint8_t {
  kMark = '(', kStop = '.', kPop = '0', kPopMark = '1', kDup = '2', kFloat = 'F', kBinFloat = 'G',
  kInt = 'I', kBinInt = 'J', kBinInt1 = 'K', kLong = 'L', kBinInt2 = 'M', kNone = 'N', kPersId = 'P',
  kBinPersId = 'Q', kReduce = 'R', kString = 'S', kBinString = 'T', kShortBinString = 'U',
  kUnicode = 'V', kBinUnicode = 'X', kBinBytes = 'B', kShortBinBytes = 'C', kAppend = 'a', kBuild = 'b',
  kGlobal = 'c', kDict = 'd', kEmptyDict = '}', kAppends = 'e', kGet = 'g', kBinGet = 'h', kInst = 'i',
  kLongBinGet = 'j', kList = 'l', kEmptyList = ']', kObj = 'o', kPut = 'p', kBinPut = 'q',
  kLongBinPut = 'r', kSetItem = 's', kTuple = 't', kEmptyTuple = ')', kSetItems = 'u',
  kProto = 0x80, kNewObj, kExt1, kExt2, kExt4, kTuple1, kTuple2, kTuple3, kNewTrue, kNewFalse, kLong1,
  kLong4, kShortBinUnicode, kBinUnicode8, kBinBytes8, kEmptySet, kAddItems, kFrozenSet, kNewObjEx,
  kStackGlobal, kMemoize, kFrame, kByteArray8, kNextBuffer, kReadOnlyBuffer,
};
// clang-format on

class Cursor {
 public:
  explicit Cursor(Bytes bytes) : bytes_(std::move(bytes)) {}

  std::uint64_t position() const { return position_; }
  void skip(std::uint64_t count) { position_ += bytes_.slice(position_, count).size(); }

  char read_byte() {
    if (position_ >= window_start_ + window_.size()) {
      window_start_ = position_;
      window_ = bytes_.from(position_).first(1 << 16);
      if (window_.empty()) reject_truncated(bytes_.name());
    }
    return window_[position_++ - window_start_];
  }

  std::uint64_t number(int width) {
    std::uint64_t value = 0;
    for (int byte = 0; byte < width; ++byte)
      value |= std::uint64_t{static_cast<std::uint8_t>(read_byte())} << 8 * byte;
    return value;
  }

  std::string line() {
    std::string text;
    for (char c = read_byte(); c != '\n'; c = read_byte()) {
      if (text.size() <= kLongestText) text += c;
    }
    return text;
  }

 private:
  Bytes bytes_;
  std::string window_;
  std::uint64_t position_ = 0, window_start_ = 0;
};

class Machine {
 public:
  Machine(const Bytes& bytes, std::deque<Pickled>& objects)
      : name_(bytes.name()), input_(bytes), objects_(objects) {}

  const Pickled* run() {
    for (char code = input_.read_byte(); Opcode(code) != Opcode::kStop; code = input_.read_byte())
      step(Opcode(code));
    return &top();
  }

  std::uint64_t position() const { return input_.position(); }

 private:
  using Items = std::vector<const Pickled*>;

  void step(Opcode opcode) {
    using enum Opcode;
    // clang-format off
    switch (opcode) {
      case kProto: return input_.skip(1);
      case kFrame: return input_.skip(8);
      case kReadOnlyBuffer: return;
      case kMark: return marks_.push_back(stack_.size());
      case kPop: return drop_top();
      case kPopMark: return void(pop_to_mark());
      case kDup: return stack_.push_back(&top());

      case kNone: case kNextBuffer: return push_other(0);
      case kExt1: return push_other(1);
      case kExt2: return push_other(2);
      case kExt4: return push_other(4);
      case kBinFloat: return push_other(8);
      case kFloat: return push_float_line();
      case kNewTrue: case kNewFalse: return push_integer(opcode == kNewTrue);
      case kBinInt1: return push_integer(input_.number(1));
      case kBinInt2: return push_integer(input_.number(2));
      case kBinInt: return push_signed(4);
      case kLong1: return push_signed(input_.number(1));
      case kLong4: return push_signed(input_.number(4));
      case kInt: case kLong: return push_integer(read_decimal_line());

      case kShortBinString: case kShortBinBytes: case kShortBinUnicode: return push_counted(input_.number(1));
      case kBinString: case kBinBytes: case kBinUnicode: return push_counted(input_.number(4));
      case kBinUnicode8: case kBinBytes8: case kByteArray8: return push_counted(input_.number(8));
      case kUnicode: return push_text(input_.line());
      case kString: return push_quoted(input_.line());

      case kEmptyTuple: case kEmptyList: case kEmptyDict: case kEmptySet: return push_container({});
      case kTuple1: return push_container(pop(1));
      case kTuple2: return push_container(pop(2));
      case kTuple3: return push_container(pop(3));
      case kTuple: case kList: case kFrozenSet: return push_container(pop_to_mark());
      case kDict: return push_dict(pop_to_mark());
      case kAppend: return add_items(pop(1));
      case kAppends: case kAddItems: return add_items(pop_to_mark());
      case kSetItem: return add_entries(pop(2));
      case kSetItems: return add_entries(pop_to_mark());

      case kGlobal: return push_global_lines();
      case kStackGlobal: return push_global(pop(2));
      case kReduce: case kNewObj: return push_call(pop(2));
      case kNewObjEx: return push_call(pop(3));
      case kInst: return push_instance();
      case kObj: return push_object();
      case kBuild: return set_state(pop(1)[0]);
      case kPersId: return push_persistent_line();
      case kBinPersId: return push_persistent();

      case kPut: return store_memo(read_decimal_line());
      case kBinPut: return store_memo(input_.number(1));
      case kLongBinPut: return store_memo(input_.number(4));
      case kMemoize: return store_memo(memo_.size());
      case kGet: return load_memo(read_decimal_line());
      case kBinGet: return load_memo(input_.number(1));
      case kLongBinGet: return load_memo(input_.number(4));
      default: corrupt("an unknown opcode");
    }
    // clang-format on
  }

  [[noreturn]] void corrupt(std::string_view cause) const {
    reject("{}: its pickle is corrupt at byte {} ({}): download or save it again", name_, position(), cause);
  }

  void require(std::size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) corrupt("a missing operand");
  }

  Pickled& top() {
    require(1);
    return *stack_.back();
  }

  Items pop(std::size_t count) {
    require(count);
    Items items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) corrupt("a missing mark");
    Items items = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  // The top of the stack may be a mark.
  void drop_top() {
    if (!marks_.empty() && marks_.back() == stack_.size()) {
      marks_.pop_back();
    } else {
      pop(1);
    }
  }

  void push(Pickled object) {
    if (objects_.size() == kMaxObjects) {
      reject("{}: holds over {} Python objects: save only the model's state_dict", name_, kMaxObjects);
    }
    stack_.push_back(&objects_.emplace_back(std::move(object)));
  }

  void push_other(std::uint64_t bytes) {
    input_.skip(bytes);
    push({});
  }

  void push_float_line() {
    input_.line();
    push({});
  }

  // The old protocols' instances of classes. Their arguments never lead to a tensor, and are dropped.
  void push_instance() {
    pop_to_mark();
    push_global_lines();
    push_container({});
    push_call(pop(2));
  }

  void push_object() {
    pop_to_mark();
    push({});
  }

  void push_persistent() { push({.kind = Kind::kPersistent, .arguments = pop(1)[0]}); }

  void push_persistent_line() {
    push_text(input_.line());
    push_persistent();
  }

  void push_integer(std::uint64_t bits) {
    push({.kind = Kind::kInteger, .integer = static_cast<std::int64_t>(bits)});
  }

  void push_signed(std::uint64_t bytes) {
    if (bytes > 8) return push_other(bytes);
    const std::uint64_t sign = bytes ? std::uint64_t{1} << (8 * bytes - 1) : 0;
    push_integer((input_.number(static_cast<int>(bytes)) ^ sign) - sign);
  }

  // A number that does not fit gives -1, which is valid neither as a size nor as an offset.
  std::uint64_t read_decimal_line() {
    const std::string digits = input_.line();
    std::int64_t value = -1;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value;
  }

  void push_text(std::string text) { push({.kind = Kind::kText, .text = std::move(text)}); }

  void push_quoted(const std::string& text) {
    if (text.size() < 2) corrupt("a string without quotes");
    push_text(text.substr(1, text.size() - 2));
  }

  void push_counted(std::uint64_t length) {
    if (length > kLongestText) return push_other(length);
    std::string text(length, '\0');
    for (char& c : text) c = input_.read_byte();
    push_text(std::move(text));
  }

  void push_container(Items items) { push({.kind = Kind::kContainer, .items = std::move(items)}); }

  void push_dict(const Items& items) {
    push_container({});
    add_entries(items);
  }

  void push_global(const Items& names) {
    if (names[0]->kind != Kind::kText || names[1]->kind != Kind::kText) corrupt("a global without a name");
    push({.kind = Kind::kGlobal, .text = names[0]->text + "." + names[1]->text});
  }

  void push_global_lines() {
    push_text(input_.line());
    push_text(input_.line());
    push_global(pop(2));
  }

  void push_call(const Items& parts) {
    push({.kind = Kind::kCall, .callee = parts[0], .arguments = parts[1]});
  }

  void add_items(const Items& items) { top().items.insert(top().items.end(), items.begin(), items.end()); }

  void add_entries(const Items& items) {
    if (items.size() % 2) corrupt("a key without a value");
    for (std::size_t at = 0; at < items.size(); at += 2) top().entries.emplace_back(items[at], items[at + 1]);
  }

  void set_state(const Pickled* state) { top().state = state; }
  void store_memo(std::uint64_t key) { memo_[key] = &top(); }

  void load_memo(std::uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) corrupt("a reference to nothing");
    stack_.push_back(found->second);
  }

  std::string name_;
  Cursor input_;
  std::deque<Pickled>& objects_;
  std::vector<Pickled*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Pickled*> memo_;
};

}  // namespace

const Pickled& Pickled::operator[](std::size_t index) const {
  return index < items.size() ? *items[index] : kNothing;
}

const Pickled& Pickled::find(std::string_view key) const {
  for (const auto& [name, value] : entries) {
    if (name->text == key) return *value;
  }
  return kNothing;
}

Pickle::Pickle(const Bytes& bytes) {
  Machine machine(bytes, objects_);
  root_ = machine.run();
  size_ = machine.position();
}

}  // namespace diecast
